package op

// ReadUsage answers with a page of a region's usage. It needs feature level 2.
const ReadUsage Kind = 36
