package usage

import "math/bits"

// A tape is a string of bits that only grows. It is a chain of pages of one size: a slice would grow
// through the allocator's sizes, and leave a quarter of the heap in holes.
type tape struct {
	head, tail *page
	length     int
}

// pageWords makes a page 128 bytes.
const pageWords = 15

type page struct {
	next  *page
	words [pageWords]uint64
}

// write appends a value of up to 64 bits, the lowest first.
func (t *tape) write(value uint64, width int) {
	for width > 0 {
		word, bit := t.length/64%pageWords, t.length%64
		if word == 0 && bit == 0 {
			t.addPage()
		}
		t.tail.words[word] |= value << bit
		written := min(width, 64-bit)
		value, width, t.length = value>>written, width-written, t.length+written
	}
}

func (t *tape) addPage() {
	p := new(page)
	if t.tail == nil {
		t.head = p
	} else {
		t.tail.next = p
	}
	t.tail = p
}

func (t *tape) writeFlag(set bool) {
	if set {
		t.write(1, 1)
	} else {
		t.write(0, 1)
	}
}

// An order is about how many bits a series of numbers has had lately. Each number is written in the
// exponential Golomb code of that order, which takes a bit or two more than the number itself.
type order uint8

func (o *order) follow(n uint64) { *o = (*o + order(bits.Len64(n))) / 2 }

// writeNumber appends a number below 1<<62: a zero for each bit that it has beyond the order, a one, and
// the bits below its highest.
func (t *tape) writeNumber(n uint64, o *order) {
	shifted := n + 1<<*o
	width := bits.Len64(shifted) - 1
	t.write(0, width-int(*o))
	t.write(1, 1)
	t.write(shifted-1<<width, width)
	o.follow(n)
}

// A player reads a tape from its start. Past the end it gives zeros.
type player struct {
	page *page
	// at is how many bits of the page have been read, and left how many the tape still has.
	at, left int
}

func (t *tape) play() player { return player{page: t.head, left: t.length} }

func (p *player) read(width int) (value uint64) {
	width = min(width, p.left)
	p.left -= width
	for got := 0; got < width; {
		if p.at == pageWords*64 {
			p.page, p.at = p.page.next, 0
		}
		taken := min(width-got, 64-p.at%64)
		value |= p.page.words[p.at/64] >> (p.at % 64) & (1<<taken - 1) << got
		p.at, got = p.at+taken, got+taken
	}
	return value
}

func (p *player) readFlag() bool { return p.read(1) == 1 }

func (p *player) readNumber(o *order) uint64 {
	width := int(*o)
	for p.left > 0 && !p.readFlag() {
		width++
	}
	n := 1<<width + p.read(width) - 1<<*o
	o.follow(n)
	return n
}
