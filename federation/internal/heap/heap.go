// Package heap keeps the least of a slice first. It does less than container/heap, and boxes nothing.
package heap

// Init puts h in order.
func Init[T any](h []T, less func(a, b T) bool) {
	for i := len(h)/2 - 1; i >= 0; i-- {
		sink(h, i, less)
	}
}

// Push adds x.
func Push[T any](h []T, x T, less func(a, b T) bool) []T {
	h = append(h, x)
	for i := len(h) - 1; i > 0 && less(h[i], h[(i-1)/2]); i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
	return h
}

// Pop removes the top.
func Pop[T any](h []T, less func(a, b T) bool) []T { return Retop(h, false, less) }

// Retop restores the heap after its top has changed, or removes the top.
func Retop[T any](h []T, keep bool, less func(a, b T) bool) []T {
	if !keep {
		h[0], h = h[len(h)-1], h[:len(h)-1]
	}
	sink(h, 0, less)
	return h
}

func sink[T any](h []T, i int, less func(a, b T) bool) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && less(h[child+1], h[child]) {
			child++
		}
		if !less(h[child], h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
