package gateways

import (
	"net/http"
	"testing"
)

// A scenario is a configuration that people have around their limiter.
type scenario struct {
	name string
	// sites has a text for each kind of gateway that the scenario applies to. The function that
	// runs the gateway says where in the sample it goes. An empty one leaves the sample alone.
	sites map[string]string
	// nginxTop goes in nginx's server block, above the includes.
	nginxTop string

	// These are the changes that the gateways' pages describe.
	balancer, cors, failClosed, forbiddenPage bool
	// roomy lets HAProxy take as many headers as the others.
	roomy bool

	// limits is what must hold while Varco answers, and outage what must hold once it does not.
	limits, outage func(user)
}

// Ada's password is sesame.
const (
	password     = "Authorization: Basic YWRhOnNlc2FtZQ=="
	passwordHash = "$2b$04$abcdefghijklmnopqrstuuinwY/tkBVrn3xrxQI/TgnMHhkvl85RW"
)

var scenarios = []scenario{
	frontController, singlePageApp, authentication, behindBalancer, errorPages,
	namedLocation, forbiddenPageFirst, anotherOrigin, failingClosed,
}

func TestScenarios(t *testing.T) {
	w := newWorld(t, "a")
	for _, sc := range scenarios {
		for _, p := range programs {
			if _, applies := sc.sites[p.kind]; !applies {
				continue
			}
			t.Run(sc.name+"/"+p.name, func(t *testing.T) {
				t.Parallel()
				u := user{T: t, gateway: w.start(t, need(t, p.name), current, sc)}
				sc.limits(u)
				u.loseVarco()
				sc.outage(u)
			})
		}
	}
}

// loginIsLimited also shows that each request counts once, and under the path that the client sent.
func loginIsLimited(u user, headers ...string) {
	u.Helper()
	u.hearsIfAllowed(u.gets(200, "app: POST ", "POST /login", headers...), "X-RateLimit-Remaining", "1")
	u.hearsIfAllowed(u.gets(200, "app: POST ", "POST /login", headers...), "X-RateLimit-Remaining", "0")
	a, _ := u.refused(429, "POST /login", "", headers...)
	u.hears(a, "Retry-After", "129*")
	u.hears(a, "RateLimit", `"login";r=0;*`)
}

func loginPasses(u user) { u.gets(200, "app: POST ", "POST /login") }

// frontController sends every path that is no file to index.php.
var frontController = scenario{
	name: "a PHP front controller",
	sites: map[string]string{
		"nginx": `
			if (!-e $request_filename) { rewrite ^ /index.php last; }
			location / { {{limit}} }
			location ~ \.php$ {
				{{limit}}
				fastcgi_param REQUEST_METHOD $request_method;
				fastcgi_param REQUEST_URI $request_uri;
				fastcgi_param SERVER_PROTOCOL $server_protocol;
				fastcgi_pass {{fastcgi}};
			}`,
		"caddy": `
			root * {{root}}
			try_files {path} /index.php
			route {
				{{varco}}
				php_fastcgi {{fastcgi}}
			}`,
		"haproxy": `
			{{varco}}
			http-request set-path /index.php`,
		"traefik": `
			site: {chain: {middlewares: [limit, index]}},
			index: {replacePath: {path: /index.php}}`,
	},
	limits: func(u user) { loginIsLimited(u) },
	outage: loginPasses,
}

// singlePageApp has an API under a prefix that the application does not know, and one page
// for every other path.
var singlePageApp = scenario{
	name: "a single-page app",
	sites: map[string]string{
		"nginx": `
			location / { {{limit}} try_files $uri /index.html; }
			location /api/ { {{limit}} proxy_pass http://{{app}}/; }`,
		"caddy": `
			handle_path /api/* {
				route {
					{{varco}}
					reverse_proxy {{app}}
				}
			}
			handle {
				root * {{root}}
				try_files {path} /index.html
				route {
					{{varco}}
					file_server
				}
			}`,
		"haproxy": `
			{{varco}}
			http-request set-path /index.html unless { path_beg /api/ }
			http-request replace-path ^/api(/.*) \1`,
		"traefik": `
			site: {chain: {middlewares: [limit, page, api]}},
			page: {replacePathRegex: {regex: "^/[^/]*$", replacement: /index.html}},
			api: {stripPrefix: {prefixes: [/api]}}`,
	},
	limits: func(u user) {
		u.gets(200, appPage, "GET /quiet")
		u.refused(429, "GET /quiet", "")
		u.hearsIfAllowed(u.gets(200, appPage, "GET /count"), "X-RateLimit-Remaining", "999")
		u.gets(200, "app: GET /items ", "GET /api/items")
		u.gets(200, "app: GET /items ", "GET /api/items")
		u.refused(429, "GET /api/items", "")
	},
	outage: func(u user) {
		u.gets(200, appPage, "GET /quiet")
		u.gets(200, "app: GET /items ", "GET /api/items")
	},
}

var authentication = scenario{
	name: "authentication after the limiter",
	sites: map[string]string{
		"nginx": `
			location / { {{limit}} auth_basic shop; auth_basic_user_file passwords; proxy_pass http://{{app}}; }`,
		"caddy": `
			route {
				{{varco}}
				basicauth {
					ada ` + passwordHash + `
				}
				reverse_proxy {{app}}
			}`,
		"haproxy": `
			{{varco}}
			http-request auth unless { http_auth(staff) }
			userlist staff
			user ada insecure-password sesame`,
		"traefik": `
			site: {chain: {middlewares: [limit, staff]}},
			staff: {basicAuth: {users: ["ada:` + passwordHash + `"]}}`,
	},
	limits: func(u user) {
		u.gets(http.StatusUnauthorized, "", "GET /unlimited")
		loginIsLimited(u, password)
	},
	outage: func(u user) {
		// The first finds the nodes dead, and the others know it.
		for range 3 {
			u.gets(http.StatusUnauthorized, "", "POST /login")
		}
		u.passes("POST /login", "a body", password)
	},
}

var behindBalancer = scenario{
	name:     "a load balancer in front",
	balancer: true,
	sites: map[string]string{
		"nginx": `
			set_real_ip_from 127.0.0.1;
			real_ip_header X-Forwarded-For;
			location / { {{limit}} proxy_pass http://{{app}}; }`,
		"caddy": "",
		"haproxy": `
			http-request set-src req.hdr_ip(x-forwarded-for,-1) if { src 127.0.0.1 }
			{{varco}}`,
		"traefik": "",
	},
	limits: func(u user) {
		u.from(2).passes("POST /address", "")
		u.from(3).passes("POST /address", "")
		for _, claim := range []string{"X-Forwarded-For: 203.0.113.1", "X-Forwarded-Host: other.test", "X-Forwarded-Uri: /"} {
			u.from(2).refused(429, "POST /address", "", claim)
		}
		loginIsLimited(u, "X-Forwarded-Method: GET")

		// Whoever gets around the balancer is not believed.
		direct := *u.gateway
		direct.addr = direct.direct
		u.gateway = &direct
		u.from(4).passes("POST /address", "", "X-Forwarded-For: 203.0.113.2")
		u.from(4).refused(429, "POST /address", "", "X-Forwarded-For: 203.0.113.3")
	},
	outage: loginPasses,
}

// errorPages has a page for the site's own errors, which must not take a denial or an outage for one.
var errorPages = scenario{
	name:          "custom error pages",
	forbiddenPage: true,
	sites: map[string]string{
		"nginx": `
			error_page 403 404 429 500 502 503 504 /error.html;
			proxy_intercept_errors on;
			location / { {{limit}} proxy_pass http://{{app}}; }
			location /private { {{limit}} deny all; }
			location /report.html { include snippets/varco-limit.conf; error_page 404 /error.html; proxy_pass http://{{app}}; }
			location = /error.html { }`,
		"caddy": `
			route {
				{{varco}}
				error /private 403
				error /missing 404
				reverse_proxy {{app}}
			}
			handle_errors {
				root * {{root}}
				rewrite * /error.html
				file_server
			}`,
		"haproxy": `
			{{varco}}
			http-error status 403 content-type text/html file {{root}}/error.html
			http-error status 404 content-type text/html file {{root}}/error.html
			http-error status 429 content-type text/html file {{root}}/error.html
			http-error status 503 content-type text/html file {{root}}/error.html
			http-request deny if { path /private }
			http-response deny deny_status 404 if { status 404 }`,
		"traefik": `
			site: {chain: {middlewares: [limit, pages, private]}},
			pages: {errors: {status: ["400-599"], service: app, query: /error.html}},
			private: {ipAllowList: {sourceRange: [127.0.0.1]}}`,
	},
	limits: func(u user) {
		loginIsLimited(u)
		u.passes("GET /report.html", "", "X-Api-Key: one")
		u.refused(402, "GET /report.html", "", "X-Api-Key: one")
		showsErrorPages(u)
	},
	outage: func(u user) {
		loginPasses(u)
		showsErrorPages(u)
	},
}

func showsErrorPages(u user) {
	u.gets(http.StatusNotFound, errorPage, "GET /missing")
	u.from(2).gets(http.StatusForbidden, errorPage, "GET /private")
}

// namedLocation serves files freely, and limits the application that has all other paths.
var namedLocation = scenario{
	name: "an application behind error_page",
	sites: map[string]string{"nginx": `
		location / { auth_request off; log_not_found off; error_page 404 405 = @app; }
		location @app { {{limit}} proxy_pass http://{{app}}; }
		location = / { {{limit}} proxy_pass http://{{app}}; }`,
	},
	limits: func(u user) { loginIsLimited(u) },
	outage: loginPasses,
}

// forbiddenPageFirst has an error_page that nginx prefers to Varco's, and that leads to the application.
var forbiddenPageFirst = scenario{
	name:     "a page for 403 above the includes",
	nginxTop: "error_page 403 = /index.php;",
	sites: map[string]string{"nginx": `
		location / { error_page 403 = /index.php; include snippets/varco-limit.conf; proxy_pass http://{{app}}; }
		location /report.html { {{limit}} proxy_pass http://{{app}}; }`,
	},
	limits: func(u user) {
		loginIsLimited(u)
		u.passes("GET /report.html", "", "X-Api-Key: one")
		u.refused(402, "GET /report.html", "", "X-Api-Key: one")
	},
	outage: loginPasses,
}

var anotherOrigin = scenario{
	name: "a page of another origin",
	cors: true,
	sites: map[string]string{
		"nginx": "",
		"caddy": `
			route {
				import varco_cors ` + pageOrigin + `
				{{varco}}
				reverse_proxy {{app}}
			}`,
		"haproxy": "",
		"traefik": `site: {chain: {middlewares: [varco-cors, limit]}}`,
	},
	limits: func(u user) {
		const origin = "Origin: " + pageOrigin
		preflight := u.send("OPTIONS /closed", "", origin, "Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-api-key")
		if preflight.status/100 != 2 {
			u.Errorf("a preflight got %d", preflight.status)
		}
		u.hears(preflight, "Access-Control-Allow-Origin", pageOrigin)
		u.lists(preflight, "Access-Control-Allow-Methods", "PUT")
		u.lists(preflight, "Access-Control-Allow-Headers", "X-Api-Key")

		denied, _ := u.refused(429, "PUT /closed", "", origin)
		for _, a := range []answer{denied, u.passes("PUT /count", "", origin)} {
			u.hears(a, "Access-Control-Allow-Origin", pageOrigin)
			u.lists(a, "Access-Control-Expose-Headers", "Retry-After")
			u.lists(a, "Access-Control-Expose-Headers", "RateLimit")
		}
		// What only resembles a preflight does not reach the application unasked.
		if a := u.send("PUT /closed", "", origin, "Access-Control-Request-Method: PUT"); a.body == echo("PUT", "/closed", "") {
			u.Error("a header of a preflight's turned the limit off")
		}
	},
	outage: func(u user) {
		u.hears(u.passes("PUT /closed", "", "Origin: "+pageOrigin), "Access-Control-Allow-Origin", pageOrigin)
	},
}

var failingClosed = scenario{
	name:       "failing closed",
	failClosed: true,
	sites: map[string]string{
		"nginx": "",
		"caddy": `
			route {
				import varco
				reverse_proxy {{app}}
			}`,
		"haproxy": "",
		"traefik": "",
	},
	limits: func(u user) { loginIsLimited(u) },
	outage: func(u user) {
		if a := u.send("GET /unlimited", ""); a.status < http.StatusInternalServerError {
			u.Errorf("got %d %s", a.status, a.body)
		}
	},
}
