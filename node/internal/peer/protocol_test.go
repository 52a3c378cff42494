package peer

import (
	"fmt"
	"net"
	"testing"
)

// Later versions depend on these very bytes.
func TestALaterVersionIsAnsweredInTheNewestProtocolThatBothSpeak(t *testing.T) {
	_, addr := pair(t, func(_, _ *Config) {})
	for theirs, want := range map[string]welcome{
		"[1,1]": {Protocol: 1},
		"[1,2]": {Protocol: 2},
		"[2,3]": {Protocol: 2},
		"[3,4]": {Refusal: "it speaks peer protocol 1 to 2, not 3 to 4"},
		"null":  {Refusal: "it speaks peer protocol 1 to 2, not 0"},
	} {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			t.Fatal(err)
		}
		frame, start := beginFrame(nil, frameHello)
		frame = fmt.Appendf(frame, `{"protocols":%s,"purpose":"stream","region":"roma","from":{"id":"a"},"to":"b","invented_later":true}`, theirs)
		var got welcome
		_, err = conn.Write(endFrame(frame, start))
		if err == nil {
			err = readHello(conn, &got)
		}
		conn.Close()
		if err != nil || got != want {
			t.Errorf("%s: %+v, %v", theirs, got, err)
		}
	}
}
