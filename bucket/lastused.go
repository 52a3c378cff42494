package bucket

// LastUsed returns the rule to show b under, for an operator whose attributes chose r. If they chose
// no variant and carry no rate, that is the rule of b's last check: against the limit's own rule, the
// lawful use of a larger variant would look like debt.
func (r *Rule) LastUsed(b *Bucket) *Rule {
	if r.VariantID != 0 || r.FromCaller || b.At == 0 {
		return r
	}
	last := r.Limit.lastParams(b)
	ref := RuleRef{Variant: last.Variant}
	if last.has(callersRate) {
		ref.CallerRate, ref.CallerBurst = last.rate, last.Capacity
	}
	return r.Limit.Resolve(ref)
}
