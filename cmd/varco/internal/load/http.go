package load

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
)

// httpCaller has a connection to itself, and writes each request from parts that
// were encoded once.
type httpCaller struct {
	*Plan
	addr   string
	conn   net.Conn
	reader *bufio.Reader

	head, opening []byte
	keys          [][]byte // for each of Traffic.Per, what comes before its value
	body, request []byte
	response      fasthttp.Response
}

func newHTTPCaller(p *Plan, addr string) *httpCaller {
	c := &httpCaller{Plan: p, addr: addr, reader: bufio.NewReader(nil)}
	c.head = fmt.Appendf(nil, "POST /v1/check HTTP/1.1\r\nHost: %s\r\nContent-Type: application/json\r\n", addr)
	if p.Access.Token != "" {
		c.head = fmt.Appendf(c.head, "Authorization: Bearer %s\r\n", p.Access.Token)
	}
	c.head = append(c.head, "Content-Length: "...)
	c.opening = []byte("{")
	if p.Traffic.Cost != 1 {
		c.opening = fmt.Appendf(c.opening, `"cost":%d,`, p.Traffic.Cost)
	}
	if len(p.Traffic.Units) > 0 {
		c.opening = fmt.Appendf(c.opening, `"units":%s,`, jsonOf(p.Traffic.Units))
	}
	c.opening = append(c.opening, `"attributes":{`...)
	for name, value := range p.Traffic.Attributes {
		c.opening = fmt.Appendf(c.opening, "%s:%s,", jsonOf(name), jsonOf(value))
	}
	for _, name := range p.Traffic.Per {
		c.keys = append(c.keys, append(jsonOf(name), `:"`...))
	}
	return c
}

func jsonOf[T string | map[string]int64](v T) []byte {
	text, _ := json.Marshal(v) // these types always marshal
	return text
}

func (c *httpCaller) call(subjects []uint64) (counts Counts, err error) {
	c.body = append(c.body[:0], c.opening...)
	for i, key := range c.keys {
		c.body = append(appendSubject(append(c.body, key...), c.Traffic.Per[i], subjects[0]), `",`...)
	}
	c.body = append(bytes.TrimSuffix(c.body, []byte(",")), "}}"...)
	c.request = strconv.AppendInt(append(c.request[:0], c.head...), int64(len(c.body)), 10)
	c.request = append(append(c.request, "\r\n\r\n"...), c.body...)

	err = c.exchange()
	if err != nil || c.response.ConnectionClose() {
		c.close()
	}
	if err != nil {
		return counts, fmt.Errorf("%s, which must be a node's HTTP port: %w", c.addr, err)
	}
	// Inside a JSON string these quotes would be escaped, so a search is enough.
	status, body := c.response.StatusCode(), c.response.Body()
	allowed := bytes.Contains(body, []byte(`"allowed":true,"status":200`))
	if allowed || bytes.Contains(body, []byte(`"allowed":false`)) { // By its status, a denial could be a refused token.
		counts.count(allowed, bytes.Contains(body, []byte(`"degraded":true`)), !bytes.Contains(body, []byte(`"limits":[]`)))
		return counts, nil
	}
	problem := struct{ Detail, Field, Outcome string }{Detail: "the answer is no decision"}
	if json.Unmarshal(body, &problem) == nil && (problem.Field != "" || status == fasthttp.StatusUnauthorized) {
		return counts, invalid{problem.Detail}
	}
	if problem.Outcome == "shed" {
		seconds, _ := fasthttp.ParseUint(c.response.Header.Peek(fasthttp.HeaderRetryAfter))
		return counts, overloaded{c.addr, time.Duration(max(seconds, 1)) * time.Second}
	}
	return counts, fmt.Errorf("%s: status %d: %s", c.addr, status, problem.Detail)
}

// maxAnswerBytes is far above a decision with a thousand limits.
const maxAnswerBytes = 4 << 20

func (c *httpCaller) exchange() (err error) {
	if c.conn == nil {
		c.conn, err = c.dial()
		if err != nil {
			return err
		}
		c.reader.Reset(c.conn)
	}
	if err := c.conn.SetDeadline(time.Now().Add(c.Timeout)); err != nil {
		return err
	}
	if _, err := c.conn.Write(c.request); err != nil {
		return err
	}
	c.response.Header.DisableNormalizing()
	return c.response.ReadLimitBody(c.reader, maxAnswerBytes)
}

func (c *httpCaller) dial() (net.Conn, error) {
	plain := &net.Dialer{Timeout: c.Timeout}
	if c.Access.TLS == nil {
		return plain.Dial("tcp", c.addr)
	}
	return (&tls.Dialer{NetDialer: plain, Config: c.Access.TLS}).Dial("tcp", c.addr)
}

func (c *httpCaller) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}
