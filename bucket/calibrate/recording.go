package calibrate

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/traffic"
)

// A recording is the requests that meet a limit, to be gone over many times.
// Reading the input again would not do: it may be a pipe, or a log that grows.
//
// Each request is three varints in the scratch file: the microseconds since the
// one before, its subject's index, and twice its need, plus one if it only asks.
type recording struct {
	scratch     io.ReadWriteSeeker
	subjects    []subject
	requests    int
	first, last bucket.Instant
	// draws says that some request takes units.
	draws bool
	// starting, if set, is called before each pass.
	starting func()
	// err is the first failure to read scratch. Passes are empty from then on.
	err error
}

type subject struct {
	name     string
	requests int
	units    float64
}

type request struct {
	at         bucket.Instant
	subject    int
	need, cost bucket.Units
}

var errCrowd = fmt.Errorf("there are over %d million subjects; calibrate on a shorter time", traffic.MaxSubjects/1_000_000)

// record reads the input, and settles goal.Per if that is open.
func record(input *traffic.Reader, goal *Goal, scratch io.ReadWriteSeeker) (*recording, *traffic.Stats, error) {
	p, err := goal.Policy()
	if err != nil {
		return nil, nil, err
	}
	rec, w := &recording{scratch: scratch}, bufio.NewWriter(scratch)
	indexes := map[bucket.Subject]int{}
	var draws []bucket.Draw
	stats, err := input.Each(func(r *traffic.Request) (err error) {
		if goal.Per == nil {
			goal.Per = []string{}
			if slices.ContainsFunc(r.Check.Attributes, func(a bucket.Attribute) bool { return a.Name == "ip" }) {
				goal.Per = []string{"ip"}
			}
			p, err = goal.Policy()
			if err != nil {
				return err
			}
		}
		draws, err = p.Match(&r.Check, draws[:0])
		if len(draws) == 0 {
			return err
		}
		d := &draws[0]
		i, known := indexes[d.Subject]
		if !known {
			i = len(rec.subjects)
			if i == traffic.MaxSubjects {
				return errCrowd
			}
			indexes[d.Subject] = i
			rec.subjects = append(rec.subjects, subject{name: p.Whose(d, r.Check.Attributes, goal.Reveal)})
		}
		return rec.add(w, request{bucket.At(r.Time), i, d.Need, d.Cost})
	})
	if err != nil {
		return nil, nil, err
	}
	if len(goal.Per) == 0 && !slices.Contains(p.Attributes(), "ip") {
		stats.Missing = slices.DeleteFunc(stats.Missing, func(part string) bool { return part == "ip" })
		stats.UntrustedProxies, stats.SoleProxy, stats.NoAddresses = nil, "", false
	}
	return rec, stats, scratchError(w.Flush())
}

func scratchError(err error) error {
	if err != nil {
		return fmt.Errorf("the scratch file: %w", err)
	}
	return nil
}

func (rec *recording) add(w *bufio.Writer, r request) error {
	rec.requests++
	if rec.requests == 1 {
		rec.first, rec.last = r.at, r.at
	}
	amount := uint64(r.need) << 1
	if r.cost == 0 {
		amount |= 1
	}
	b := binary.AppendUvarint(w.AvailableBuffer(), uint64(r.at.Sub(rec.last).Microseconds()))
	_, err := w.Write(binary.AppendUvarint(binary.AppendUvarint(b, uint64(r.subject)), amount))
	rec.last, rec.draws = r.at, rec.draws || r.cost > 0
	rec.subjects[r.subject].requests++
	rec.subjects[r.subject].units += float64(r.cost)
	return scratchError(err)
}

// all is one pass.
func (rec *recording) all() iter.Seq[request] {
	return func(yield func(request) bool) {
		if rec.starting != nil {
			rec.starting()
		}
		_, err := rec.scratch.Seek(0, io.SeekStart)
		source, at := bufio.NewReaderSize(rec.scratch, 64<<10), rec.first
		var fields [3]uint64
		for range rec.requests {
			for i := 0; i < len(fields) && err == nil; i++ {
				fields[i], err = binary.ReadUvarint(source)
			}
			if err != nil || rec.err != nil {
				rec.err = cmp.Or(rec.err, scratchError(err))
				return
			}
			at = at.Add(time.Duration(fields[0]) * time.Microsecond)
			r := request{at: at, subject: int(fields[1]), need: bucket.Units(fields[2] >> 1)}
			if fields[2]&1 == 0 {
				r.cost = r.need
			}
			if !yield(r) {
				return
			}
		}
	}
}

// span is the time that the requests cover. Logs count in whole seconds.
func (rec *recording) span() time.Duration { return max(rec.last.Sub(rec.first), time.Second) }
