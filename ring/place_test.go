package ring

import (
	"fmt"
	"slices"
	"testing"
)

const partitions = 271

func ownersOf(names ...string) (owners []string) {
	for _, i := range Place(names, partitions) {
		owners = append(owners, names[i])
	}
	return owners
}

func TestPlaceIgnoresOrderAndRepeats(t *testing.T) {
	want := ownersOf("a", "b", "c")
	for _, names := range [][]string{{"c", "a", "b"}, {"b", "a", "b", "c", "a"}} {
		if !slices.Equal(ownersOf(names...), want) {
			t.Errorf("%v places otherwise", names)
		}
	}
	if got := Place(nil, partitions); got != nil {
		t.Errorf("no names gave %v", got)
	}
}

func TestPlaceIsEven(t *testing.T) {
	for _, n := range []int{1, 2, 3, 5, 16, 300} {
		var names []string
		for i := range n {
			names = append(names, fmt.Sprint("node-", i))
		}
		loads := make([]int, n)
		for _, i := range Place(names, partitions) {
			loads[i]++
		}
		if most := slices.Max(loads); float64(most) > maxLoad*partitions/float64(n)+1 {
			t.Errorf("of %d names, one has %d partitions", n, most)
		}
	}
}

func TestAJoinMovesLittle(t *testing.T) {
	before, after := ownersOf("a", "b", "c"), ownersOf("a", "b", "c", "d")
	moved := 0
	for p := range before {
		if before[p] != after[p] {
			moved++
		}
	}
	if ideal := partitions / 4; moved < ideal*3/4 || moved > ideal*5/4 {
		t.Errorf("%d partitions moved, and the ideal is %d", moved, ideal)
	}
}
