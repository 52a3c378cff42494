"""A shop's seasonal peak, as the checks that it would send to Varco.

    varco dev --policy deploy/examples/shop.yaml
    locust -f deploy/locust/locustfile.py --headless --only-summary --stop-timeout 30 \
        --host http://127.0.0.1:8429,http://127.0.0.1:8430,http://127.0.0.1:8431

Visitors, customers and VIPs arrive, peak and leave within a minute; --season and
--peak-users change that. At the peak a sale opens. A partner with a VIP account then
sends as large a burst as its tier allows, and scrapers behind one address a larger one.

Locust's table has a line for each kind of user and verdict. It exits 1 if a check
fails, or if anyone but the scrapers is denied.
"""

import random
import uuid

import gevent
from locust import FastHttpUser, LoadTestShape, between, constant, events, task

# Each stage: the part of the season at which it ends, and its part of the peak's users.
STAGES = [(0.2, 0.2), (0.4, 0.6), (0.8, 1.0), (1.0, 0.3)]
SALE_OPENS = 0.55
PATHS = ["/api/search", "/api/products/42", "/api/products/7", "/api/cart", "/api/checkout"]


@events.init_command_line_parser.add_listener
def add_options(parser):
    parser.add_argument("--season", type=float, default=60, help="How many seconds the season lasts")
    parser.add_argument("--peak-users", type=int, default=500, help="How many shoppers there are at the peak")


class Season(LoadTestShape):
    def tick(self):
        options = self.runner.environment.parsed_options
        for ends, share in STAGES:
            if self.get_run_time() < ends * options.season:
                users = round(share * options.peak_users) + Partner.fixed_count + Scraper.fixed_count
                return users, options.peak_users
        return None


def new_address():
    """An address for documentation. Varco counts IPv6 addresses by their /64."""
    return f"2001:db8:{random.getrandbits(16):x}:{random.getrandbits(16):x}::1"


class Caller(FastHttpUser):
    """Someone whose requests to the shop are checked, always by the same node."""

    abstract = True
    may_be_denied = False

    def __init__(self, environment):
        self.host = random.choice(self.host.split(",")).strip()
        super().__init__(environment)
        self.attributes = {"ip": new_address(), **self.identity()}

    def identity(self):
        return {}

    def check(self):
        kind = type(self).__name__.lower()
        body = {"attributes": {**self.attributes, "path": random.choice(PATHS)}}
        with self.client.post("/v1/check", json=body, name=f"{kind} failed", catch_response=True) as response:
            if response.status_code not in (200, 429):
                response.failure(f"no decision: status {response.status_code}")
                return
            decision = response.json()
            response.request_meta["name"] = f"{kind} {'allowed' if decision['allowed'] else 'denied'}"
            if not decision["limits"]:
                response.failure("the check met no limit: is deploy/examples/shop.yaml in force?")
            elif decision["allowed"] or self.may_be_denied:
                response.success()
            else:
                response.failure(f"denied within its limit: {decision['reason']}")


class Shopper(Caller):
    """Loads a page, which makes a few requests, and reads it."""

    abstract = True
    wait_time = between(0.5, 3)

    @task
    def browse(self):
        for _ in range(random.randint(1, 4)):
            self.check()


class Visitor(Shopper):
    weight = 6


class Customer(Shopper):
    weight = 3

    def identity(self):
        country, eu = random.choice([("IT", True), ("DE", True), ("US", False)])
        return {"user": uuid.uuid4().hex, "tier": "standard", "country": country, "eu": eu}


class VIP(Shopper):
    weight = 1

    def identity(self):
        return {"user": uuid.uuid4().hex, "tier": "vip"}


class Burster(Caller):
    """Waits for the sale, and then sends `burst` requests as fast as it can, once."""

    abstract = True
    wait_time = constant(365 * 24 * 3600)
    burst = 0

    @task
    def rush(self):
        gevent.sleep(SALE_OPENS * self.environment.parsed_options.season)
        for _ in range(self.burst):
            self.check()


class Partner(Burster):
    fixed_count = 1
    burst = 300

    def identity(self):
        return {"user": uuid.uuid4().hex, "tier": "vip"}


class Scraper(Burster):
    fixed_count = 4
    burst = 500
    may_be_denied = True
    address = new_address()

    def identity(self):
        return {"ip": self.address}
