package op

// ReadWindows is a call that answers with what a region has counted in the current windows of some
// shared limits. It needs feature level 2.
const ReadWindows Kind = 38
