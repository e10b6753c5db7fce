package state

import (
	"iter"
	"slices"
	"strings"
)

// Table is a sorted, copy-on-write map. Other packages can only read it.
//
// It is a tree of its own, because with a general one most of a placement's time went on comparing and copying rows, and
// to fork took three allocations for each table.
type Table[K, V any] struct {
	root    *page[K, V]
	len     int
	search  func(sorted []K, key K) (int, bool)
	edition *edition
}

// newTable makes one for keys that have no order of their own.
func newTable[K, V any](compare func(a, b K) int) Table[K, V] {
	return Table[K, V]{root: new(page[K, V]), search: func(keys []K, key K) (int, bool) {
		low, high := 0, len(keys)
		for low < high {
			middle := (low + high) / 2
			switch order := compare(keys[middle], key); {
			case order == 0:
				return middle, true
			case order < 0:
				low = middle + 1
			default:
				high = middle
			}
		}
		return low, false
	}}
}

func byName[V any]() Table[string, V] { return newTable[string, V](strings.Compare) }

func byID[V any]() Table[JobID, V] {
	return Table[JobID, V]{root: new(page[JobID, V]), search: slices.BinarySearch[[]JobID]}
}

// Get returns the value at key, or the zero value.
func (t Table[K, V]) Get(key K) (value V) {
	p := t.root
	for !p.isLeaf() {
		p = p.below[t.branch(p, key)]
	}
	if i, found := t.search(p.keys, key); found {
		return p.values[i]
	}
	return value
}

// Ceiling returns the first row from key on, or zero values.
func (t Table[K, V]) Ceiling(key K) (found K, value V) {
	p, later := t.root, (*page[K, V])(nil)
	for !p.isLeaf() {
		i := t.branch(p, key)
		if i+1 < len(p.below) {
			later = p.below[i+1]
		}
		p = p.below[i]
	}
	if i, _ := t.search(p.keys, key); i < len(p.keys) {
		return p.keys[i], p.values[i]
	}
	if later == nil {
		return found, value
	}
	for !later.isLeaf() {
		later = later.below[0]
	}
	return later.keys[0], later.values[0] // Only the root is ever empty.
}

// Len counts the rows.
func (t Table[K, V]) Len() int { return t.len }

func (t Table[K, V]) first() (first K) {
	for key := range t.All() {
		return key
	}
	return first
}

// All yields every row in order.
func (t Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { t.walk(t.root, nil, yield) }
}

// keys is All for a caller that writes to the table as it goes.
func (t Table[K, V]) keys() (keys []K) {
	for key := range t.All() {
		keys = append(keys, key)
	}
	return keys
}

// values is All for a caller that writes to the table as it goes.
func (t Table[K, V]) values() (values []V) {
	for _, value := range t.All() {
		values = append(values, value)
	}
	return values
}

// From yields the rows from key on, in order.
func (t Table[K, V]) From(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { t.walk(t.root, &key, yield) }
}

// at returns the value at key to be written to, until the next write. It adds the row if there is none.
func (t *Table[K, V]) at(key K) *V {
	if t.root.len() == pageSize {
		t.root = &page[K, V]{edition: t.edition, below: []*page[K, V]{t.root}}
	}
	p := t.own(&t.root)
	for !p.isLeaf() {
		i := t.branch(p, key)
		if t.own(&p.below[i]).len() == pageSize {
			t.split(p, i, key)
			i = t.branch(p, key)
		}
		p = p.below[i]
	}
	i, found := t.search(p.keys, key)
	if !found {
		var zero V
		p.keys = slices.Insert(p.editKeys(), i, key)
		p.values = slices.Insert(p.values, i, zero)
		t.len++
	}
	return &p.values[i]
}

func (t *Table[K, V]) put(key K, value V) { *t.at(key) = value }

func (t *Table[K, V]) remove(key K) {
	t.removeFrom(t.own(&t.root), key)
	for len(t.root.below) == 1 {
		t.root = t.root.below[0]
	}
}

// Pair is a key of two names.
type Pair struct{ Group, Name string }

// Compare orders pairs by group, then name.
func (a Pair) Compare(b Pair) int {
	if a.Group != b.Group {
		return strings.Compare(a.Group, b.Group)
	}
	return strings.Compare(a.Name, b.Name)
}

// Group yields the rows of t that are in one group, by name.
func Group[V any](t Table[Pair, V], group string) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for key, value := range t.From(Pair{Group: group}) {
			if key.Group != group || !yield(key.Name, value) {
				return
			}
		}
	}
}
