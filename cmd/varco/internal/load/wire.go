package load

import (
	"errors"
	"fmt"
	"slices"

	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/varco-limiter/varco/api/varcov1"
)

// This file writes and reads protobuf by hand, so that varco bench measures the nodes and not
// itself. BenchmarkBatch compares it with the generated messages.

// Field numbers, from limiter.proto.
const (
	fieldChecks, fieldAttributes = 1, 1
	fieldKey, fieldValue         = 1, 2

	fieldDecisions, fieldError               = 1, 3
	fieldAllowed, fieldDegraded, fieldLimits = 1, 7, 8
)

// message is one that stays encoded.
type message []byte

type codec struct{}

func (codec) Name() string { return grpcproto.Name }

// Marshal copies, because gRPC may still be writing when a failed call returns.
func (codec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(*v.(*message), mem.DefaultBufferPool())}, nil
}

func (codec) Unmarshal(data mem.BufferSlice, v any) error {
	m := v.(*message)
	*m = slices.Grow((*m)[:0], data.Len())[:data.Len()]
	data.CopyTo(*m)
	return nil
}

// encoder writes CheckRequests that differ only in their subject. Each worker has
// its own copy.
type encoder struct {
	per          []string
	common       []byte
	entry, check []byte
}

func newEncoder(t *Traffic) (encoder, error) {
	common := &varcov1.CheckRequest{Attributes: t.Attributes, Units: t.Units}
	if t.Cost != 1 {
		common.Cost = &t.Cost
	}
	b, err := proto.Marshal(common)
	if err != nil {
		err = fmt.Errorf("these checks cannot be sent: %w", err)
	}
	return encoder{per: t.Per, common: b}, err
}

func appendField(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

func (e *encoder) appendCheck(b []byte, subject uint64) []byte {
	for _, name := range e.per {
		var value [32]byte
		e.entry = protowire.AppendString(protowire.AppendTag(e.entry[:0], fieldKey, protowire.BytesType), name)
		e.entry = appendField(e.entry, fieldValue, appendSubject(value[:0], name, subject))
		b = appendField(b, fieldAttributes, e.entry)
	}
	return append(b, e.common...)
}

func (e *encoder) appendBatch(b []byte, subjects []uint64) []byte {
	for _, subject := range subjects {
		e.check = e.appendCheck(e.check[:0], subject)
		b = appendField(b, fieldChecks, e.check)
	}
	return b
}

var errMalformed = errors.New("the answer is not valid protobuf")

// countBatch reads a CheckBatchResponse or a CheckStreamResponse.
func countBatch(b []byte) (counts Counts, err error) {
	for err == nil && len(b) > 0 {
		field, kind, size := protowire.ConsumeField(b)
		if size < 0 {
			return counts, errMalformed
		}
		if kind == protowire.BytesType {
			switch value, _ := protowire.ConsumeBytes(b[protowire.SizeTag(field):]); field {
			case fieldDecisions:
				err = countDecision(value, &counts)
			case fieldError:
				var failure varcov1.StreamError
				err = proto.Unmarshal(value, &failure)
				if err == nil {
					err = statusOf(&failure)
				}
			}
		}
		b = b[size:]
	}
	return counts, err
}

// countDecision needs only which fields are there: a false one is left out.
func countDecision(b []byte, counts *Counts) error {
	var present uint64
	for len(b) > 0 {
		field, _, size := protowire.ConsumeField(b)
		if size < 0 {
			return errMalformed
		}
		present, b = present|1<<field, b[size:]
	}
	counts.count(present&(1<<fieldAllowed) != 0, present&(1<<fieldDegraded) != 0, present&(1<<fieldLimits) != 0)
	return nil
}
