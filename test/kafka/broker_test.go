package kafka_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/varco-limiter/varco/test/internal/proc"
)

const (
	// launcher is the script of Kafka's distribution that runs one of its classes.
	launcher = "kafka-run-class.sh"
	user     = "varco"
	password = "correct-horse"
)

// A broker is a cluster of one, which is its own controller.
type broker struct {
	*proc.Process
	t   *testing.T
	dir string
	// The test has every right at open. Nodes use guarded, with TLS, SCRAM and ACLs.
	open, guarded string
}

const properties = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,SASL_SSL://%[2]s,CONTROLLER://%[3]s
advertised.listeners=PLAINTEXT://%[1]s,SASL_SSL://%[2]s
controller.quorum.voters=1@%[3]s
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs=data
auto.create.topics.enable=false

ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS

offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
`

const logging = `
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d{ABSOLUTE} %p %m%n
rootLogger=WARN, out
logger.server.name=kafka.server.KafkaRaftServer
logger.server.level=INFO
`

// startBroker needs ports that outlast a restart. So it takes some that were free a moment ago, and
// others if one has been taken.
func startBroker(t *testing.T) *broker {
	_, err := exec.LookPath(launcher)
	proc.Need(t, "Kafka", err)
	for {
		addrs := proc.FreeAddresses(t, 3)
		b := &broker{t: t, dir: t.TempDir(), open: addrs[0], guarded: addrs[1]}
		certificate, key := proc.Certificate(t)
		for name, text := range map[string]string{
			"server.properties": fmt.Sprintf(properties, addrs[0], addrs[1], addrs[2]), "log4j2.properties": logging,
			"keystore.pem": key + certificate, "ca.pem": certificate, "password": password,
		} {
			proc.WriteFile(t, filepath.Join(b.dir, name), text)
		}
		format := proc.Start(t, "kafka-storage", b.command("kafka.tools.StorageTool", "format", "--config", "server.properties",
			"--cluster-id", "dmFyY28tdGVzdC1rYWZrYQ", "--add-scram", "SCRAM-SHA-512=[name="+user+",password="+password+"]"))
		code := format.Wait()
		if code != 0 {
			t.Fatalf("kafka-storage exited with %d", code)
		}
		started := b.start()
		if started {
			return b
		}
	}
}

func (b *broker) command(args ...string) *exec.Cmd {
	cmd := exec.Command(launcher, args...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(),
		"LOG_DIR="+b.dir,
		"KAFKA_HEAP_OPTS=-Xmx512m",
		// It runs too briefly for the optimising compiler to earn its time.
		"KAFKA_JVM_PERFORMANCE_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData",
		"KAFKA_LOG4J_OPTS=-Dlog4j2.configurationFile=log4j2.properties",
		// A killed JVM leaves its native libraries behind.
		"KAFKA_OPTS=-Djava.io.tmpdir="+b.dir,
	)
	return cmd
}

// start returns false if a port is in use.
func (b *broker) start() bool {
	b.t.Helper()
	b.Process = proc.Start(b.t, "kafka", b.command("kafka.Kafka", "server.properties"))
	return b.Started("Kafka Server started")
}

// restart waits for the old ports, which another test's connection may have for a moment.
func (b *broker) restart() {
	b.t.Helper()
	proc.Eventually(b.t, "Kafka to start again", func() error {
		started := b.start()
		if !started {
			return errors.New("a port is in use")
		}
		return nil
	})
}

// nodeFlags are those of the example in docs/kafka.md.
func (b *broker) nodeFlags() []string {
	return []string{
		"--kafka-brokers", b.guarded, "--kafka-topups-topic", topUpsTopic, "--kafka-events-topic", eventsTopic,
		"--kafka-tls-ca", filepath.Join(b.dir, "ca.pem"),
		"--kafka-sasl", "scram-sha-512", "--kafka-user", user, "--kafka-password-file", filepath.Join(b.dir, "password"),
	}
}

func (b *broker) client(options ...kgo.Opt) *kgo.Client {
	b.t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.open), kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(250*time.Millisecond), kgo.RetryBackoffFn(func(int) time.Duration { return 250 * time.Millisecond }))...)
	noError(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}
