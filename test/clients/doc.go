// Package clients holds the Go, Python and Node clients to one file of scenarios, against real nodes.
//
// The test here reads scenarios.json, runs the nodes, causes the faults and judges the answers. So
// a language needs only a runner, which makes the calls that it is told to.
//
// # Scenarios
//
// A scenario has a name, the options of a new client, and steps. Every subject's name starts with
// "subject-", by which the proxy in front of each node tells a call from a heartbeat.
//
//	{"call": C, "request": R, "want": W}   W is part of the result. With "until", the call is repeated until it is.
//	{"call": C, "together": [{"request": R, "want": W}, …]}   makes the calls at once.
//	{"fault": "lose_answer"}   The node that gets the next call decides it, and is not heard from again.
//	{"fault": "unplug"}        No node can be reached.
//	{"fault": "freeze"}        The node that got the last call gets SIGSTOP.
//	{"fault": "kill"}          The same, with SIGKILL.
//	{"fault": "heal"}          Undoes all but a kill, as the end of each scenario does.
//
// # Runners
//
// A runner reads a line of JSON, {"call": C, "requests": [R, …]}, makes those calls concurrently,
// and writes a line with the list of their results. It ends when its input does. R is the body
// that the HTTP API takes for the call.
//
//	open                    R has addrs, token, when_unanswered and timeout_ms. It replaces the client. The result is {}.
//	check, reserve, charge  allowed, status, reason, detail, retries (whether there is a time to retry),
//	                        remaining (of each limit), unknown_units, reservation, degraded, unanswered
//	check_batch             decisions, a list of the above
//	limits                  allowed, remaining, degraded
//	settle, extend          changed. The test puts the last reservation in place of "$reservation".
//	middleware              R's incoming goes through the middleware, to a handler that answers "served":
//	                        status, headers (by their names in lower case) and body, parsed if it is a problem
//
// The result of a call that fails is {"error": "invalid"}, or "forbidden", or "unanswered".
package clients
