package topology

import "sort"

// Pack returns the fewest domains that hold some pods, given the room of each in rising order: the roomiest, and then the
// smallest that holds the rest. It returns nil if all of them together do not.
func Pack(rooms []int, pods int) (domains []int) {
	for left := len(rooms); left > 0; left-- {
		if smallest := sort.SearchInts(rooms[:left], pods); smallest < left {
			return append(domains, smallest)
		}
		roomiest := left - 1
		domains = append(domains, roomiest)
		pods -= rooms[roomiest]
	}
	return nil
}
