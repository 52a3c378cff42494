package console

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/varco-limiter/varco/api/display"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/policy"
)

var actions = map[string]action{
	"grant": {
		Title: "Grant credit", Button: "Grant credit", inputs: grantInputs, plan: planGrant,
		Effect: "Credit is spent after the regular quota, and kept across windows.",
	},
	"revoke": {
		Title: "Revoke a grant", Button: "Revoke grant", Harmful: true, plan: planRevoke,
		Effect: "What was spent of it stays spent. Its reference cannot be used again.",
	},
	"override": {
		Title: "Override the limit", Button: "Set override", inputs: overrideInputs, plan: planOverride,
		Effect: "These numbers take the place of any override that the subject has. What is left empty stays as the policy says.",
	},
	"restore": {
		Title: "Remove an override", Button: "Remove override", Harmful: true, plan: planRemoval("numbers", "Put %s back under the policy's numbers for %s?", "The override is removed."),
		Effect: "What it has used stays used.",
	},
	"block": {
		Title: "Block a subject", Button: "Block", Harmful: true, plan: planBlock,
		inputs: func(*change) ([]input, error) { return []input{expiresInput("")}, nil },
		Effect: "Every check that meets this limit is denied, whatever credit the subject has.",
	},
	"unblock": {
		Title: "Lift a block", Button: "Lift block", plan: planRemoval("block", "Lift the block on %s under %s?", "The block is lifted."),
		Effect: "Any override that lay beneath the block is back.",
	},
	"lift": {
		Title: "Lift a ban", Button: "Lift ban", plan: planLift,
		Effect: "Its earlier bans and what it has used are forgotten too, or its next check would get it banned again.",
	},
	"reset": {
		Title: "Reset a bucket", Button: "Reset bucket", Harmful: true, plan: planReset,
		Effect: "The bucket is full again. Usage that was counted for billing stays.",
	},
}

func expiresInput(value string) input {
	return input{Name: "expires", Label: "Ends", Value: value, Help: "After a time (12h, 30d), or at the start of a date in UTC (2030-01-31). Empty for never."}
}

// expiry also returns it as the end of a question.
func (c *change) expiry() (at *timestamppb.Timestamp, words string, err error) {
	if text := c.field("expires"); text != "" {
		at, err = display.ParseExpiry(text, time.Now())
	}
	switch {
	case err != nil:
		return nil, "", bucket.Invalid("ends", "%v", err)
	case at == nil:
		return nil, "with no end", nil
	}
	return at, "until " + exact(at), nil
}

// grouped is a whole number as the pages spell it, such as 20,000, at the start of an amount or a rate.
var grouped = regexp.MustCompile(`^[1-9]\d{0,2}(,\d{3})+($|[\s/])`)

// number returns a field that starts with one. Money is left as it is, since a comma there may mark decimals.
func (c *change) number(name string) string {
	if c.Limit.Currency != "" {
		return c.field(name)
	}
	return grouped.ReplaceAllStringFunc(c.field(name), func(n string) string { return strings.ReplaceAll(n, ",", "") })
}

func grantInputs(c *change) ([]input, error) {
	help := "How many requests."
	if c.Limit.Currency != "" {
		help = "In " + string(c.Limit.Currency) + ", such as 12.50."
	} else if c.Limit.Unit != "" {
		help = "How many " + c.Limit.Unit + "."
	}
	return []input{
		{Name: "amount", Label: "Amount", Help: help, Required: true},
		expiresInput(""),
		{
			Name: "id", Label: "Reference", Value: "console-" + strings.ToLower(rand.Text()[:8]), Required: true,
			Help: "Such as a ticket's or an invoice's number. A bucket takes each once, so sending this twice grants it once.",
		},
	}, nil
}

func planGrant(c *change) (plan, error) {
	units, err := policy.ParseAmount(c.Limit.Currency, c.number("amount"))
	if err != nil {
		return plan{}, bucket.Invalid("amount", "%v", err)
	}
	expires, until, err := c.expiry()
	request := &varcov1.GrantRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Id: c.field("id"), Units: int64(units), ExpiresAt: expires, Note: c.Note}
	given := c.Limit.Currency.Amount(units)
	if c.Limit.Currency == "" {
		given = count(units)
	}
	return plan{
		question: fmt.Sprintf("Give %s a credit of %s under %s, %s?", c.Reached, given, c.Limit.Name, until),
		carryOut: func() (string, error) {
			granted, err := c.admin.Grant(c.ctx, request)
			if !granted.GetApplied() {
				return fmt.Sprintf("Nothing changed: the bucket has had a grant with the reference %s already.", request.Id), err
			}
			return fmt.Sprintf("Granted %s under %s.", given, c.Limit.Name), nil
		},
	}, err
}

func planRevoke(c *change) (plan, error) {
	request := &varcov1.RevokeGrantRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Id: c.grantID(), Note: c.Note}
	return plan{
		question: fmt.Sprintf("Take back what %s has left of the grant %s under %s?", c.Reached, request.Id, c.Limit.Name),
		carryOut: func() (string, error) {
			done, err := varcov1.NewGrantsClient(c.line).RevokeGrant(c.ctx, request)
			if err != nil {
				return "", err
			}
			return display.Revocation(request.Id, done), nil
		},
	}, nil
}

// numbersOf returns an override's, whether or not a block lies over them. It is nil for none.
func numbersOf(o *varcov1.Override) *varcov1.Override {
	if o.GetBlock() {
		return display.Beneath(o)
	}
	return o
}

// overrideInputs start from the override that there is, since a new one replaces it as a whole.
func overrideInputs(c *change) ([]input, error) {
	b, err := c.bucket()
	if err != nil {
		return nil, err
	}
	l, own := c.Limit, numbersOf(b.Override)
	number := func(n int64) string {
		if n == 0 {
			return ""
		}
		return l.Currency.Number(bucket.Units(n))
	}
	now := func(value string) string {
		if b.Override.GetBlock() { // A blocked bucket has no figures.
			return "It applies once the block ends."
		}
		return "It is now " + value + "."
	}
	var inputs []input
	if l.Algorithm == bucket.Concurrency {
		inputs = append(inputs, input{Name: "max", Label: "At once", Value: number(own.GetMax()), Required: true, Help: now(count(b.Capacity))})
	} else {
		inputs = append(inputs, input{Name: "rate", Label: "Rate", Value: own.GetRate(), Help: now(cmp.Or(b.Rate, "unlimited"))})
	}
	if l.Algorithm.Refills() {
		inputs = append(inputs, input{Name: "burst", Label: "Burst", Value: number(own.GetBurst()), Help: now(amount(b.Currency, b.Capacity))})
	}
	monthly := slices.ContainsFunc(l.Rules, func(r *bucket.Rule) bool { return r.Rate.Period == bucket.Month })
	if l.Algorithm.Aligned() && monthly || own.GetStartsOn() != 0 {
		day := input{Name: "starts_on", Label: "Billing day", Help: "The day of the month on which its window starts."}
		if own.GetStartsOn() != 0 {
			day.Value = fmt.Sprint(own.GetStartsOn())
		}
		inputs = append(inputs, day)
	}
	ends := ""
	if at := own.GetExpiresAt(); at != nil {
		ends = at.AsTime().Format(time.RFC3339)
	}
	return append(inputs, expiresInput(ends)), nil
}

// readNumbers reads the form of an override, but for its end.
func (c *change) readNumbers() (*varcov1.SetOverrideRequest, error) {
	r := &varcov1.SetOverrideRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Note: c.Note}
	if text := c.number("rate"); text != "" {
		rate, err := policy.ParseRateIn(c.Limit.Currency, text)
		if err != nil {
			return nil, bucket.Invalid("rate", "%v", err)
		}
		r.Rate = c.Limit.Currency.Rate(rate)
	}
	for name, into := range map[string]**int64{"burst": &r.Burst, "max": &r.Max} {
		if text := c.number(name); text != "" {
			units, err := policy.ParseAmount(c.Limit.Currency, text)
			if err != nil {
				return nil, bucket.Invalid(name, "%v", err)
			}
			*into = new(int64(units))
		}
	}
	if text := c.field("starts_on"); text != "" {
		day, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return nil, bucket.Invalid("billing day", "must be a day of the month, from 1 to 31")
		}
		r.StartsOn = new(int32(day))
	}
	return r, nil
}

func planOverride(c *change) (plan, error) {
	r, err := c.readNumbers()
	if err != nil {
		return plan{}, err
	}
	numbers := display.Effect(&varcov1.Override{Currency: string(c.Limit.Currency), Rate: r.Rate, Burst: r.GetBurst(), Max: r.GetMax(), StartsOn: r.GetStartsOn()})
	if numbers == "" {
		return plan{}, bucket.Invalid("override", "give at least one number above zero")
	}
	return c.planSetting(r, fmt.Sprintf("Give %s %s under %s", c.Reached, numbers, c.Limit.Name), "The override is in force.")
}

func planBlock(c *change) (plan, error) {
	r := &varcov1.SetOverrideRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Block: true, Note: c.Note}
	return c.planSetting(r, fmt.Sprintf("Deny every check of %s under %s", c.Reached, c.Limit.Name), "The block is in force.")
}

func (c *change) planSetting(r *varcov1.SetOverrideRequest, question, outcome string) (plan, error) {
	expires, until, err := c.expiry()
	r.ExpiresAt = expires
	return plan{
		question: question + ", " + until + "?",
		carryOut: func() (string, error) {
			set, err := c.admin.SetOverride(c.ctx, r)
			if set.GetBlock() && !r.Block {
				return "The override is set, and waits beneath the block.", err
			}
			return outcome, err
		},
	}, err
}

// planRemoval deletes one layer of an override. The question has the subject and the limit.
func planRemoval(layer, question, outcome string) func(*change) (plan, error) {
	return func(c *change) (plan, error) {
		return plan{
			question: fmt.Sprintf(question, c.Reached, c.Limit.Name),
			carryOut: func() (string, error) {
				_, err := c.admin.DeleteOverride(c.ctx, &varcov1.DeleteOverrideRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Only: layer, Note: c.Note})
				return outcome, err
			},
		}, nil
	}
}

func planLift(c *change) (plan, error) {
	return plan{
		question: fmt.Sprintf("Lift the ban on %s under %s?", c.Reached, c.Limit.Name),
		carryOut: func() (string, error) {
			request := &varcov1.LiftBanRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Subject: c.Who.hash, Note: c.Note}
			lifted, err := varcov1.NewBansClient(c.line).LiftBan(c.ctx, request)
			if !lifted.GetApplied() {
				return "Nothing changed: no ban was in force.", err
			}
			return "The ban is lifted.", nil
		},
	}, nil
}

func planReset(c *change) (plan, error) {
	return plan{
		question: fmt.Sprintf("Forget what %s has used of %s, debt included?", c.Reached, c.Limit.Name),
		carryOut: func() (string, error) {
			_, err := c.admin.ResetBucket(c.ctx, &varcov1.BucketRequest{Limit: c.Limit.Name, Attributes: c.attributes(), Note: c.Note})
			return "The bucket is reset.", err
		},
	}, nil
}
