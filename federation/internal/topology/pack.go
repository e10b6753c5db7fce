package topology

import "sort"

// Pack returns the fewest domains that hold some pods, given the room of each in rising order: the roomiest, and then the
// smallest that holds the rest. It returns nil if all do not.
func Pack(rooms []int, pods int) (domains []int) {
	for n := len(rooms); n > 0; n-- {
		if i := sort.SearchInts(rooms[:n], pods); i < n {
			return append(domains, i)
		}
		domains, pods = append(domains, n-1), pods-rooms[n-1]
	}
	return nil
}
