package peer

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/varco-limiter/varco/consensus/state"
)

// The kinds of frame. The values are part of the protocol.
const (
	frameHello    = 'h' // JSON, both ways
	frameRequest  = 'q' // a number, then an op's request
	frameResponse = 'a' // that number, then its response
	framePing     = 'i' // the sender's monotonic time
	framePong     = 'o' // that time, then a Pulse
	frameRoutes   = 'r' // JSON: the owners, as the answering side knows them
	frameProof    = 'p' // both ways: which secrets the sender has
	frameBan      = 'b' // JSON: how the asking side has left the region
)

const (
	frameHeader = 4 + 1
	// maxFrame fits the largest proposal: a policy of 1 MiB, as base64 in JSON.
	maxFrame = 4 << 20
	maxHello = 4 << 10
)

// beginFrame appends a header, which endFrame completes once the body follows it.
func beginFrame(to []byte, kind byte) (_ []byte, start int) {
	return append(to, 0, 0, 0, 0, kind), len(to)
}

func endFrame(to []byte, start int) []byte {
	binary.BigEndian.PutUint32(to[start:], uint32(len(to)-start-frameHeader))
	return to
}

func jsonFrame[T hello | welcome | Routes | state.Ban](kind byte, body *T) []byte {
	frame, start := beginFrame(nil, kind)
	text, _ := json.Marshal(body) // These have only strings and numbers.
	return endFrame(append(frame, text...), start)
}

// frames reads frames. Each body is good until the next.
type frames struct {
	from   io.Reader
	limit  int
	header [frameHeader]byte
	body   []byte
}

func (f *frames) next() (kind byte, body []byte, err error) {
	if _, err := io.ReadFull(f.from, f.header[:]); err != nil {
		return 0, nil, err
	}
	size := int(binary.BigEndian.Uint32(f.header[:]))
	if size > f.limit {
		return 0, nil, fmt.Errorf("a frame of %d bytes is past the limit of %d", size, f.limit)
	}
	f.body = slices.Grow(f.body[:0], size)[:size]
	_, err = io.ReadFull(f.from, f.body)
	return f.header[4], f.body, err
}

func streamFrames(from io.Reader) (*frames, *bufio.Reader) {
	buffered := bufio.NewReaderSize(from, 64<<10)
	return &frames{from: buffered, limit: maxFrame}, buffered
}
