package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/varco-limiter/varco/cmd/varco/internal/credential"
)

// kafka is the script's own fake broker, which needs TLS and SASL:
//
//	kafka start TOPIC...     with local.pem and local.key, for varco/s3cret; sets $brokers
//	kafka send TOPIC FILE    a message for each line
//	kafka read TOPIC N       print the first N
func kafka(ts *testscript.TestScript, _ bool, args []string) {
	files := credential.TLSFiles{Cert: ts.MkAbs("local.pem"), Key: ts.MkAbs("local.key"), CA: ts.MkAbs("ca.pem")}
	if args[0] == "start" {
		config, err := files.Server()
		ts.Check(err)
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, args[1:]...),
			kfake.TLS(config), kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "varco", "s3cret"))
		ts.Check(err)
		ts.Defer(cluster.Close)
		ts.Setenv("brokers", cluster.ListenAddrs()[0])
		return
	}
	config, err := files.Client()
	ts.Check(err)
	client, err := kgo.NewClient(kgo.SeedBrokers(ts.Getenv("brokers")), kgo.DialTLSConfig(config),
		kgo.SASL(scram.Auth{User: "varco", Pass: "s3cret"}.AsSha512Mechanism()), kgo.DefaultProduceTopic(args[1]), kgo.ConsumeTopics(args[1]))
	ts.Check(err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if args[0] == "send" {
		for line := range strings.Lines(ts.ReadFile(args[2])) {
			ts.Check(client.ProduceSync(ctx, kgo.StringRecord(line)).FirstErr())
		}
		return
	}
	n, err := strconv.Atoi(args[2])
	ts.Check(err)
	for range n {
		fetches := client.PollRecords(ctx, 1)
		ts.Check(fetches.Err())
		fmt.Fprintf(ts.Stdout(), "%s\n", fetches.Records()[0].Value)
	}
}
