package console

import (
	"net/http"
	"slices"
	"strings"

	"github.com/varco-limiter/varco/api/internal/access"
	"github.com/varco-limiter/varco/api/varcov1"
	"github.com/varco-limiter/varco/bucket"
	"github.com/varco-limiter/varco/bucket/rights"
)

// A change to a bucket goes from a form, through a question that spells out what was typed, to the call.
// One that needs only a note has its question on the form.

// A change is one under way.
type change struct {
	*visit
	Action action
	// Who is as it was typed. Reached is whose bucket that names, and so whom a question must be about.
	Who, Reached who
	Limit        *bucket.Limit
	Inputs       []input
	// Question is set once there is only the confirmation left, and Reviewed if that follows a form.
	Question string
	Reviewed bool
	Problem  error
	Note     string
}

// An input is a field of a form.
type input struct {
	Name, Label, Help, Value string
	Required                 bool
}

// An action is a kind of change.
type action struct {
	Title, Button string
	// Effect says what follows from it.
	Effect string
	// Harmful colours the button.
	Harmful bool
	// inputs returns the form's fields but for the note, with their first values. It may be nil.
	inputs func(*change) ([]input, error)
	// plan reads the form.
	plan func(*change) (plan, error)
}

// A plan is a change that is ready to be made.
type plan struct {
	question string
	// carryOut returns what to tell of the outcome.
	carryOut func() (string, error)
}

func (v *visit) openChange() (*change, error) {
	if _, err := v.line.admit(v.ctx, access.Need{Any: rights.Support, Confines: true}); err != nil {
		return nil, err
	}
	a, known := actions[v.field("do")]
	if !known {
		return nil, errNoPage
	}
	w, err := v.whoInAddress()
	if err != nil {
		return nil, err
	}
	l, err := v.rules.Named(v.field("limit"))
	if err != nil {
		return nil, err
	}
	if w.hash != "" && v.field("do") != "lift" {
		return nil, bucket.Invalid("subject", "this needs its attributes, and not its hash")
	}
	reached, err := v.under(w, l)
	if err != nil {
		return nil, err
	}
	c := &change{visit: v, Action: a, Who: w, Reached: reached, Limit: l, Note: v.field("note")}
	if a.inputs != nil {
		c.Inputs, err = a.inputs(c)
	}
	return c, err
}

func proposeChange(v *visit) error {
	c, err := v.openChange()
	if err != nil {
		return err
	}
	c.Note = "" // A link must not put words in the operator's mouth.
	if c.Inputs == nil {
		p, err := c.Action.plan(c)
		if err != nil {
			return err
		}
		c.Question = p.question
	}
	return c.showForm(http.StatusOK)
}

func makeChange(v *visit) error {
	c, err := v.openChange()
	if err != nil {
		return err
	}
	for i := range c.Inputs {
		c.Inputs[i].Value = v.field(c.Inputs[i].Name)
	}
	p, err := c.Action.plan(c)
	if c.Inputs == nil {
		c.Question = p.question
	}
	if err == nil && c.Note == "" {
		err = bucket.Invalid("note", "say why, for whoever reads the audit trail")
	}
	switch step := v.r.PostForm.Get("step"); {
	case step == "edit":
		return c.showForm(http.StatusOK)
	case err != nil:
		return c.refuse(err)
	case step != "confirm":
		c.Question, c.Reviewed = p.question, true
		return c.showForm(http.StatusOK)
	}
	outcome, err := p.carryOut()
	if err != nil {
		return c.refuse(err)
	}
	v.announce(strings.TrimSpace(outcome + " " + c.OnlyIn()))
	return v.redirect(c.Back())
}

// refuse shows the form again, with all that was typed.
func (c *change) refuse(err error) error {
	c.Problem = err
	return c.showForm(problemOf(err).Status)
}

func (c *change) showForm(code int) error {
	return c.show(page{Template: "change", Title: c.Action.Title, Section: "Subjects", Code: code, Data: c})
}

// Target is where the form is sent.
func (c *change) Target() string {
	return c.Who.Link("change", "do", c.field("do"), "limit", c.Limit.Name, "grant", c.grantID())
}

// Back is the page that the change is made from.
func (c *change) Back() string {
	switch {
	case c.Who.hash != "":
		return link("limit", "name", c.Limit.Name)
	case !c.Who.Given():
		return link("subject", "limit", c.Limit.Name)
	}
	return c.Who.Link("subject")
}

// grantID is as it was given, spaces and all.
func (c *change) grantID() string { return strings.Clone(c.r.Form.Get("grant")) }

func (c *change) attributes() map[string]string { return c.attributesUnder(c.Who, c.Limit) }

func (c *change) bucket() (*varcov1.Bucket, error) {
	return c.admin.GetReplica(c.ctx, &varcov1.BucketRequest{Limit: c.Limit.Name, Attributes: c.attributes()})
}

// OnlyIn warns of a change that does not reach the other regions, before it is made and after.
func (c *change) OnlyIn() string {
	others := slices.ContainsFunc(c.status.Regions, func(r *varcov1.Region) bool { return r.Name != c.status.Region })
	if !others || c.Limit.Home != "" {
		return ""
	}
	return "This holds in the region " + c.status.Region + " only, since " + c.Limit.Name + " has no home."
}
