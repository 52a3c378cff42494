// Gubernator runs one Gubernator node, from its library, without a trace exporter.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	guber "github.com/gubernator-io/gubernator/v2"
	"github.com/sirupsen/logrus"
)

func main() {
	conf := guber.DaemonConfig{PeerDiscoveryType: "none"}
	flag.StringVar(&conf.InstanceID, "name", "", "this node's name")
	flag.StringVar(&conf.GRPCListenAddress, "grpc", "", "the address of the gRPC API")
	flag.StringVar(&conf.HTTPListenAddress, "http", "", "the address of the HTTP API")
	flag.IntVar(&conf.CacheSize, "cache", 0, "how many subjects it remembers")
	flag.BoolVar(&conf.Behaviors.DisableBatching, "no-batching", false, "forward each check at once")
	gc := flag.Int("gc", 100, "the collector's percentage, as GOGC")
	status := flag.String("status", "", "the address that tells how many peers this node knows")
	gossip := flag.String("gossip", "", "the address for memberlist; without it the peers are fixed")
	peers := flag.String("peers", "", "the nodes' gRPC addresses, or with -gossip their gossip addresses")
	flag.Parse()
	if conf.GRPCListenAddress == "" || conf.HTTPListenAddress == "" || *status == "" {
		log.Fatal("-grpc, -http and -status are required")
	}

	debug.SetGCPercent(*gc)
	logrus.SetLevel(logrus.WarnLevel)
	conf.AdvertiseAddress = conf.GRPCListenAddress
	conf.Behaviors.BatchTimeout = 10 * time.Second // a saturated machine is slow, not broken
	if *gossip != "" {
		conf.PeerDiscoveryType = "member-list"
		conf.MemberListPoolConf = guber.MemberListPoolConfig{
			NodeName:              conf.InstanceID,
			Advertise:             guber.PeerInfo{GRPCAddress: conf.GRPCListenAddress},
			MemberListAddress:     *gossip,
			MemberListBindAddress: *gossip,
			KnownNodes:            strings.Split(*peers, ","),
		}
	}

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	daemon, err := guber.SpawnDaemon(ctx, conf)
	if err != nil {
		log.Fatal(err)
	}
	defer daemon.Close()
	if *gossip == "" {
		var fixed []guber.PeerInfo
		for addr := range strings.SplitSeq(*peers, ",") {
			fixed = append(fixed, guber.PeerInfo{GRPCAddress: addr})
		}
		daemon.SetPeers(fixed)
	}

	// Its own health check says nothing of its peers for minutes after one has failed.
	go func() {
		log.Fatal(http.ListenAndServe(*status, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, len(daemon.Peers()))
		})))
	}()
	<-ctx.Done()
}
