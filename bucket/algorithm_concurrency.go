package bucket

// slots counts nothing: a concurrency limit is its holds alone.
type slots struct{}

func (slots) elapse(t Tally, _ *Rule, to Instant) Tally  { t.At = to; return t }
func (slots) retune(t Tally, _ *Rule, _ Rate) Tally      { return t }
func (slots) used(Tally, *Rule) Units                    { return 0 }
func (slots) add(t Tally, _ Units) Tally                 { return t }
func (slots) dropOldest(t Tally, _ *Rule, _ Units) Tally { return t }
func (slots) merge(t, _ Tally) Tally                     { return t }
func (slots) until(t Tally, _ *Rule, _ Units) Instant    { return t.At }

func (slots) shift(t Tally, _ *Rule, _ Instant) Tally { return t }
