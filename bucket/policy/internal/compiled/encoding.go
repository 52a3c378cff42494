package compiled

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// maxJSONBytes bounds decompression. A source has at most 4 MiB with its aliases written
// out, and nothing in it grows more than 22 times: a variant of 16 bytes, which changes
// one of the longest numbers that it can inherit, makes a rule of 350.
const maxJSONBytes = 128 << 20

// Encode returns p as JSON in gzip. Equal policies give equal JSON, but another release
// of Go may compress it to other bytes.
//
// Aliases and inheritance let a small source repeat much, and gzip only finds what repeats
// within 32 KiB. So each message, rule, list of values and list of variants is stored once,
// in a table, and is named by its place there.
func Encode(p *Policy) []byte {
	var stored bytes.Buffer
	zipper := gzip.NewWriter(&stored)
	// Neither can fail, as they write to memory.
	_, _ = zipper.Write(marshal(pack(p)))
	_ = zipper.Close()
	return stored.Bytes()
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a confidence that is not a number could fail, and no source gives one.
	}
	return text
}

// Decode undoes [Encode]. It refuses unknown fields, but does not judge values. Parts of
// the result may share memory with each other.
func Decode(stored []byte) (*Policy, error) {
	unzipper, err := gzip.NewReader(bytes.NewReader(stored))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(unzipper, maxJSONBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxJSONBytes {
		return nil, fmt.Errorf("it is larger than %d MiB when decompressed", maxJSONBytes>>20)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var packed packedPolicy
	err = decoder.Decode(&packed)
	if err != nil {
		return nil, err
	}
	_, err = decoder.Token()
	if !errors.Is(err, io.EOF) {
		return nil, errors.New("something follows its end")
	}
	return unpack(&packed)
}
