package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/consensus/backup"
	"github.com/varco-limiter/varco/node"
)

// Under this limit a subject that has used 4 units is not yet due for the log.
const roomy = "rate: 100/month, algorithm: fixed_window, allowance: 10, on_partition: deny"

func (c *cluster) save(p *process, stale bool) ([]byte, backup.Summary) {
	c.t.Helper()
	var file bytes.Buffer
	c.must(p.SaveSnapshot(c.t.Context(), &file, stale))
	summary, err := backup.Verify(bytes.NewReader(file.Bytes()))
	c.must(err)
	return file.Bytes(), summary
}

// replace ends the region for good, and founds another on other machines.
func (c *cluster) replace(n int, policy string) []*process {
	for _, p := range c.running() {
		c.crash(p, false)
	}
	c.founders = nil
	return c.found(n, policy)
}

func (c *cluster) restore(p *process, file io.Reader, force bool) error {
	_, err := p.RestoreSnapshot(c.t.Context(), file, force)
	return err
}

// wantLeft spends what each user has left, which must be just so much.
func (c *cluster) wantLeft(what string, p *process, names []string, left bucket.Units) {
	c.t.Helper()
	want(c, what+": users with that much left", c.batch(p, names, left), len(names))
	want(c, what+": users with more", c.batch(p, names, 1), 0)
}

func TestASaveHasWhatOwnersHadNotLogged(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes, names := c.found(3, oneLimit(roomy)), users("u", 200)
		c.batch(nodes[0], names, 4)
		file, summary := c.save(nodes[1], false)
		want(c, "buckets", summary.Buckets, len(names))
		want(c, "partitions charged", summary.Charged, 0)
		c.wantLeft("in the region that was saved", nodes[2], names, 96)

		nodes = c.replace(2, "")
		c.must(c.restore(nodes[0], bytes.NewReader(file), false))
		c.wantLeft("restored", nodes[1], names, 96)
		c.wantLeft("never seen", nodes[1], users("new", 50), 100)
	})
}

func TestASaveChargesAnOwnerThatDoesNotAnswer(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit(roomy))
		nodes := c.roles()
		near, far := c.ownedBy(nodes[0], 5), c.ownedBy(nodes[2], 5)
		c.batch(nodes[0], append(near, far...), 4)
		owned := nodes[0].member(nodes[2].machine.name).Partitions
		c.crash(nodes[2], true)
		file, summary := c.save(nodes[0], false)
		want(c, "partitions charged", summary.Charged, owned)

		restored := c.replace(1, "")[0]
		c.must(c.restore(restored, bytes.NewReader(file), false))
		c.wantLeft("the owner answered", restored, near, 96)
		c.wantLeft("it did not", restored, far, 90)
	})
}

func TestANodeThatIsCutOffSavesOnlyIfTold(t *testing.T) {
	scenario(t, func(c *cluster) {
		nodes, names := c.found(3, oneLimit(roomy)), users("u", 20)
		c.batch(nodes[0], names, 4)
		c.isolate(nodes[0].machine.name) // It does not know yet.
		want(c, "refused", errors.Is(nodes[0].SaveSnapshot(c.t.Context(), io.Discard, false), node.ErrUnavailable), true)
		file, summary := c.save(nodes[0], true)
		want(c, "stale", summary.Stale, true)

		restored := c.replace(1, "")[0]
		c.must(c.restore(restored, bytes.NewReader(file), false))
		c.wantLeft("restored", restored, names, 90)
	})
}

func TestARegionInUseIsOverwrittenOnlyByForce(t *testing.T) {
	scenario(t, func(c *cluster) {
		names := users("u", 100)
		old := c.found(1, oneLimit(roomy))[0]
		c.batch(old, names, 55)
		file, _ := c.save(old, false)

		nodes := c.replace(3, oneLimit(roomy))
		c.batch(nodes[0], c.ownedBy(nodes[1], 1), 1) // Only another node's memory has this.
		want(c, "refused", errors.Is(c.restore(nodes[0], bytes.NewReader(file), false), node.ErrNeedsForce), true)

		// Each owner remembers these, and would write them over the snapshot's.
		c.batch(nodes[0], names, 2)
		c.must(c.restore(nodes[0], bytes.NewReader(file), true))
		want(c, "passed at once", c.batch(nodes[1], names, 40), len(names))
		for _, p := range nodes {
			c.stop(p)
			c.start(p.machine)
			c.awaitRest()
		}
		c.wantLeft("after restarts", c.running()[0], names, 5)
	})
}

// The owner goes on deciding by its memory for the rest of its term.
func TestARestoreOutlastsAnOwnerThatHasNotHeard(t *testing.T) {
	scenario(t, func(c *cluster) {
		c.found(3, oneLimit(roomy))
		nodes := c.roles()
		deaf, names := nodes[2], c.ownedBy(nodes[2], 5)
		c.batch(deaf, names, 55)
		file, _ := c.save(nodes[0], false)
		for _, name := range names {
			_, err := deaf.ResetBucket(c.t.Context(), "l", user(name))
			c.must(err)
		}

		heal := c.isolate(deaf.machine.name)
		c.must(c.restore(nodes[0], bytes.NewReader(file), true))
		want(c, "passed on the old owner", c.batch(deaf, names, 1), 0)
		heal()
		time.Sleep(recovery)
		c.awaitRest()
		c.wantLeft("after its loss", deaf, names, 35)
	})
}

// meanwhile reads and writes nothing, and does something when its turn comes.
type meanwhile func()

func (m meanwhile) Read([]byte) (int, error) { m(); return 0, io.EOF }

func (m meanwhile) Write(data []byte) (int, error) { m(); return len(data), nil }

func TestASaveIsOfOnePolicyAndOneAtATime(t *testing.T) {
	scenario(t, func(c *cluster) {
		p := c.found(1, oneLimit(roomy)+"#"+strings.Repeat(".", backup.FrameBytes))[0]
		var file bytes.Buffer
		err := p.SaveSnapshot(c.t.Context(), io.MultiWriter(&file, meanwhile(func() {
			want(c, "a second save", fmt.Sprint(p.SaveSnapshot(c.t.Context(), io.Discard, false)), "unavailable: this node is saving a snapshot already")
			_, _, err := p.ApplyPolicy(c.t.Context(), []byte(oneLimit("rate: 1/s")), "")
			c.must(err)
		})), false)
		c.must(err)
		saved, err := backup.Verify(&file)
		c.must(err)
		want(c, "the revision saved", saved.PolicyRevision, 1)
		c.save(p, false)
	})
}

// large returns a region of three, and the halves of a file that takes several entries.
func (c *cluster) large(names []string) (nodes []*process, first, second []byte) {
	old := c.found(1, oneLimit(roomy)+"#"+strings.Repeat(".", 2*backup.FrameBytes))[0]
	c.batch(old, names, 55)
	file, _ := c.save(old, false)
	c.replace(3, oneLimit(roomy))
	return c.roles(), file[:len(file)/2], file[len(file)/2:]
}

func TestARestoreOutlivesItsLeader(t *testing.T) {
	scenario(t, func(c *cluster) {
		names := users("u", 50)
		nodes, first, second := c.large(names)
		crash := meanwhile(func() { c.crash(nodes[0], true) })
		c.must(c.restore(nodes[1], io.MultiReader(bytes.NewReader(first), crash, bytes.NewReader(second)), true))

		// One that was there for half of it, and one that was not there at all.
		back, joiner := c.start(nodes[0].machine), c.start(c.newMachine())
		c.awaitRest()
		for _, p := range []*process{back, joiner} {
			for _, name := range c.ownedBy(p, 1) {
				want(c, "a user of "+p.name+" passes", c.check(p, name, 1).Allowed, true)
			}
		}
		want(c, "users with more than was left", c.batch(back, names, 46), 0)
		want(c, "users with that, less the leader's allowance", c.batch(joiner, names, 35), len(names))
	})
}

func TestARestoreThatFailsHalfwayChangesNothing(t *testing.T) {
	scenario(t, func(c *cluster) {
		names := users("u", 50)
		nodes, first, second := c.large(names)
		flipped := bytes.Clone(second)
		flipped[1000] ^= 1
		use := meanwhile(func() { c.batch(nodes[2], names, 1) })
		for _, attempt := range []struct {
			rest io.Reader
			says string
		}{
			{bytes.NewReader(nil), "cut short"},
			{bytes.NewReader(flipped), "checksum is wrong"},
			{io.MultiReader(use, bytes.NewReader(second)), "in use"},
		} {
			err := c.restore(nodes[1], io.MultiReader(bytes.NewReader(first), attempt.rest), false)
			if err == nil || !strings.Contains(err.Error(), attempt.says) {
				c.t.Errorf("got %v, want %q", err, attempt.says)
			}
			c.save(nodes[0], false) // It would refuse if the upload were still there.
		}
		want(c, "the policy", string(nodes[0].Policy().Source), oneLimit(roomy))
		c.wantLeft("afterwards", nodes[0], names, 99)
	})
}
