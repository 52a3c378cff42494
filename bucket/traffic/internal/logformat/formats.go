// Package logformat knows the access logs of servers, proxies and load balancers.
//
// Every format is a row of one table. To read another, add a row there, and a line
// that its server wrote to the tests of package traffic.
package logformat

// A format has either a line or keys.
type format struct {
	// line is the pattern of a line of text. See [compile].
	line string
	// has lists the keys by which a record is known: an object of JSON, or a row under
	// a #Fields directive. keys says where it has each field: the first with a value counts.
	has  []string
	keys keys
	// unescape undoes what the server does to a client's text.
	unescape func(string) string
	// refusal, if set, says why such a line is no request.
	refusal string
}

type keys map[Field][]string

// combined is what follows the time in the combined format. Many add fields to it, most
// often X-Forwarded-For, as the configuration that comes with nginx does.
const combined = `"$request" | * "_" * "$agent" "$addresses"? "$vhost"? +`

// formats is in the order in which they are tried, so the looser ones are last.
var formats = []format{
	// Common and combined, from Apache, nginx, ingress-nginx, Kong and Traefik; Apache's vhost_combined.
	{line: `$vhost? $addresses? $peer - $user... [$time] ` + combined, unescape: backslashes},
	// APISIX.
	{line: `$peer - $user... [$time] $host "$request" | * "_" "$agent"`, unescape: backslashes},
	// Envoy. It logs no peer, but at the edge it appends that to X-Forwarded-For.
	{line: `[$time] "$request" _ _ _ _ $millis _ "$forwarded" "$agent" "_" "$host"`},
	// Istio.
	{line: `[$time] "$request" * "_" _ _ $millis _ "$forwarded" "$agent" "_" "$host" | "_" _ _ _ $peer`},
	// HAProxy, with option httplog or httpslog, and with neither.
	{line: `$socket [$time] _ _ $timers _ _ _ _ _ _ _ {$captures}? * "$request"`, unescape: hashes},
	{line: `Connect from $socket to _`, refusal: "HAProxy logs no request without `option httplog`"},
	// AWS: an Application Load Balancer, whose second time is that of the request and not of
	// the response, and a Classic one.
	{line: `_? $time _ $socket _ _ _ _ _ _ _ _ "$request" | "$agent" _ _ _ "_" "_" "_" _ $time`, unescape: backslashes},
	// Common and combined with no user, with an ident, with the client's name for its address, and with other fields.
	{line: `$peer [$time] ` + combined, unescape: backslashes},
	{line: `$vhost? $peer _ $user [$time] ` + combined, unescape: backslashes},
	{line: `^ $name _ $user [$time] ` + combined, unescape: backslashes},
	{line: `$peer _... [$time] ` + combined, unescape: backslashes},

	// CloudFront. Its cs(Host) is the distribution's name, and not the one that was asked for.
	{has: []string{"x-edge-location"}, unescape: percents, keys: keys{
		utcDate: {"date"}, Time: {"time"}, Peer: {"c-ip"}, Forwarded: {"x-forwarded-for"}, Method: {"cs-method"},
		Path: {"cs-uri-stem"}, Host: {"x-host-header", "cs(Host)"}, Agent: {"cs(User-Agent)"}, secondsBefore: {"time-taken"},
	}},
	// Other W3C logs, such as those of IIS.
	{has: []string{Directive}, unescape: pluses, keys: keys{
		utcDate: {"date"}, Time: {"time"}, Peer: {"c-ip"}, Forwarded: {"X-Forwarded-For", "cs(X-Forwarded-For)"}, Method: {"cs-method"},
		Path: {"cs-uri-stem", "cs-uri"}, Host: {"cs-host", "cs(Host)", "x-host-header"}, User: {"cs-username"}, Agent: {"cs(User-Agent)"},
		millisBefore: {"time-taken"},
	}},
	// Caddy. Its log of errors repeats a request, but without a size.
	{has: []string{"request.uri", "size"}, keys: keys{
		Time: {"ts"}, Peer: {"request.client_ip", "request.remote_ip", "request.remote_addr"}, Forwarded: {"request.headers.X-Forwarded-For"},
		Method: {"request.method"}, Path: {"request.uri"}, Host: {"request.host"}, User: {"user_id"}, Agent: {"request.headers.User-Agent"},
		secondsBefore: {"duration"},
	}},
	// Traefik. Its ClientHost is X-Forwarded-For, where it keeps that header.
	{has: []string{"RequestMethod", "RequestPath"}, keys: keys{
		Time: {"StartUTC", "StartLocal", "time"}, Peer: {"ClientAddr"}, Forwarded: {"request_X-Forwarded-For", "ClientHost"},
		Method: {"RequestMethod"}, Path: {"RequestPath"}, Host: {"RequestHost"}, User: {"ClientUsername"}, Agent: {"request_User-Agent"},
		nanosAfter: {"Duration"},
	}},
	// Istio and Envoy Gateway.
	{has: []string{"start_time", "downstream_remote_address"}, keys: keys{
		Time: {"start_time"}, Peer: {"downstream_remote_address"}, Forwarded: {"x_forwarded_for"},
		Method: {"method"}, Path: {"path", "x-envoy-origin-path"}, Host: {"authority", ":authority"}, Agent: {"user_agent"}, millisAfter: {"duration"},
	}},
	// nginx, where a log_format names its keys after the variables.
	{has: []string{"remote_addr"}, keys: keys{
		Time: {"time_iso8601", "time_local", "msec"}, Peer: {"remote_addr"}, Forwarded: {"http_x_forwarded_for", "x_forwarded_for"}, request: {"request"},
		Method: {"request_method"}, Path: {"request_uri"}, Host: {"host", "http_host"}, User: {"remote_user"}, Agent: {"http_user_agent"},
		secondsBefore: {"request_time"},
	}},
	// A line that is kept by Docker's json-file driver, or printed by journalctl -o json.
	{has: []string{"log", "stream"}, keys: keys{Wrapped: {"log"}}},
	{has: []string{"__CURSOR", "MESSAGE"}, keys: keys{Wrapped: {"MESSAGE"}}},
	// What Caddy and Traefik print between requests.
	{has: []string{"level", "msg"}, refusal: "a message, and no line of an access log. If it is a request, name its fields with --column"},
}
