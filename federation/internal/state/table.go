package state

import (
	"cmp"
	"iter"

	"github.com/google/btree"
)

// Table is a sorted, copy-on-write map. Other packages can only read it.
type Table[K, V any] struct {
	tree *btree.BTreeG[row[K, V]]
}

type row[K, V any] struct {
	value V // first, so that an empty one takes no room
	key   K
}

func newTable[K, V any](less func(a, b K) bool) Table[K, V] {
	const degree = 16
	return Table[K, V]{btree.NewG(degree, func(a, b row[K, V]) bool { return less(a.key, b.key) })}
}

// Get returns the value at key, or the zero value.
func (t Table[K, V]) Get(key K) V {
	r, _ := t.tree.Get(row[K, V]{key: key})
	return r.value
}

// Len counts the rows.
func (t Table[K, V]) Len() int { return t.tree.Len() }

func (t Table[K, V]) find(key K) (V, bool) {
	r, ok := t.tree.Get(row[K, V]{key: key})
	return r.value, ok
}

func (t Table[K, V]) first() K {
	r, _ := t.tree.Min()
	return r.key
}

// All yields every row in order.
func (t Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		t.tree.Ascend(func(r row[K, V]) bool { return yield(r.key, r.value) })
	}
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
	return func(yield func(K, V) bool) {
		t.tree.AscendGreaterOrEqual(row[K, V]{key: key}, func(r row[K, V]) bool { return yield(r.key, r.value) })
	}
}

// Only yields the rows with the given keys.
func (t Table[K, V]) Only(keys []K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range keys {
			if !yield(key, t.Get(key)) {
				return
			}
		}
	}
}

func (t Table[K, V]) put(key K, value V) { t.tree.ReplaceOrInsert(row[K, V]{value, key}) }

func (t Table[K, V]) remove(key K) { t.tree.Delete(row[K, V]{key: key}) }

// fork makes t a table of its own, which shares its rows with the copies that it had. Clone writes to its receiver,
// which others may be reading or forking, so it gets a copy.
func (t *Table[K, V]) fork() {
	shared := *t.tree
	t.tree = shared.Clone()
}

// Pair is a key of two names.
type Pair struct{ Group, Name string }

// Compare orders pairs by group, then name.
func (a Pair) Compare(b Pair) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name))
}

func (a Pair) less(b Pair) bool {
	if a.Group != b.Group {
		return a.Group < b.Group
	}
	return a.Name < b.Name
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
