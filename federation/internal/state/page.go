package state

import "slices"

// A page of a Table has at most this many rows, or pages below it.
const pageSize = 32

// A page is a node of a B+ tree. Only a Table of its edition may write to it; any other copies it first.
//
// Pages are dropped when they are empty, and never merged. That costs a little room, and halves the code.
type page[K, V any] struct {
	edition *edition
	// A leaf has a value for each key. Otherwise below[i] has the keys before keys[i], and below[i+1] the others.
	keys   []K
	values []V
	below  []*page[K, V]
	// ownsKeys is false while it shares them with the page that it is a copy of. Most writes change only a value.
	ownsKeys bool
}

// editions are told apart by their addresses.
type edition struct{ _ byte }

func (p *page[K, V]) len() int { return len(p.values) + len(p.below) }

func (p *page[K, V]) isLeaf() bool { return p.below == nil }

// own makes a page one that t may write to.
func (t *Table[K, V]) own(at **page[K, V]) *page[K, V] {
	if p := *at; p.edition != t.edition {
		*at = &page[K, V]{edition: t.edition, keys: p.keys, values: slices.Clone(p.values), below: slices.Clone(p.below)}
	}
	return *at
}

func (p *page[K, V]) editKeys() []K {
	if !p.ownsKeys {
		p.keys, p.ownsKeys = slices.Clone(p.keys), true
	}
	return p.keys
}

// branch returns which of the pages below p would have a key.
func (t *Table[K, V]) branch(p *page[K, V], key K) int {
	i, found := t.search(p.keys, key)
	if found {
		i++
	}
	return i
}

// split halves the full page below[i] of a parent, to make room for a key. One that is being appended to stays full.
func (t *Table[K, V]) split(parent *page[K, V], i int, key K) {
	left, right := parent.below[i], &page[K, V]{edition: t.edition, ownsKeys: true}
	half := pageSize / 2
	if t.branch(left, key) == len(left.keys) {
		half = pageSize - 1
	}
	between := left.editKeys()[half-1]
	right.keys = cutOff(&left.keys, half)
	if left.isLeaf() {
		between = right.keys[0]
		right.values = cutOff(&left.values, half)
	} else {
		left.keys = left.keys[:half-1]
		right.below = cutOff(&left.below, half)
	}
	parent.keys = slices.Insert(parent.editKeys(), i, between)
	parent.below = slices.Insert(parent.below, i+1, right)
}

// cutOff moves the items from i on to a new slice.
func cutOff[T any](items *[]T, i int) []T {
	rest := slices.Clone((*items)[i:])
	*items = slices.Delete(*items, i, len(*items))
	return rest
}

func (t *Table[K, V]) removeFrom(p *page[K, V], key K) {
	if p.isLeaf() {
		if i, found := t.search(p.keys, key); found {
			p.keys = slices.Delete(p.editKeys(), i, i+1)
			p.values = slices.Delete(p.values, i, i+1)
			t.len--
		}
		return
	}
	i := t.branch(p, key)
	t.removeFrom(t.own(&p.below[i]), key)
	if p.below[i].len() > 0 {
		return
	}
	p.below = slices.Delete(p.below, i, i+1)
	if len(p.keys) > 0 {
		p.keys = slices.Delete(p.editKeys(), max(i-1, 0), max(i, 1))
	}
}

// walk yields the rows below p from a key on, or all if that is nil, and reports whether to go on.
func (t *Table[K, V]) walk(p *page[K, V], from *K, yield func(K, V) bool) bool {
	first := 0
	if p.isLeaf() {
		if from != nil {
			first, _ = t.search(p.keys, *from)
		}
		for i := first; i < len(p.values); i++ {
			if !yield(p.keys[i], p.values[i]) {
				return false
			}
		}
		return true
	}
	if from != nil {
		first = t.branch(p, *from)
	}
	for i := first; i < len(p.below); i++ {
		if !t.walk(p.below[i], from, yield) {
			return false
		}
		from = nil
	}
	return true
}
