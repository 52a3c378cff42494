// Package adapt moves a limit's rate with its demand. It is pure, so a replay and a
// region run the same code.
//
// Time is cut into steps. In each, a [Meter] for every partition counts what its
// subjects ask for. Those add up to a [Census], which gives the step's [Demand] without
// its heaviest subjects. A [Tuner] teaches that to its [Forecaster], and may then
// propose a [Change], which extends the limit's [bucket.Pace]. [Book] does all of that
// for one process.
//
// The model is in floating point, whose last bits differ between processors. So one node
// decides each change, and what the others take from it is a whole number.
package adapt
