package bus

import (
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/muster-sched/muster/proto/busv1"
)

const (
	pageBytes = 256 << 10 // By default, NATS takes messages of up to 1 MiB.
	maxPages  = 1024      // A receiver drops a message that has more.
)

// paginate encodes a message as pages.
func paginate(m proto.Message) ([][]byte, error) {
	data, err := proto.Marshal(m)
	if err != nil {
		return nil, err
	}
	pages := make([][]byte, len(data)/pageBytes+1)
	id := rand.Uint64()
	for i := range pages {
		part := data[i*pageBytes : min((i+1)*pageBytes, len(data))]
		page := &busv1.Page{Message: id, Index: int32(i), Count: int32(len(pages)), Data: part}
		pages[i], err = proto.Marshal(page)
		if err != nil {
			return nil, err
		}
	}
	return pages, nil
}

// An assembler holds each subject's unfinished message, as its latest page with the data of all its pages so far. NATS
// keeps a sender's order, so any other page than the next means that a page was lost.
type assembler map[string]*busv1.Page

// add takes a page. If that completes a message, it decodes the message into m.
func (a assembler) add(subject string, data []byte, m proto.Message) (whole bool, err error) {
	page := new(busv1.Page)
	if err := proto.Unmarshal(data, page); err != nil {
		return false, err
	}
	if page.GetIndex() > 0 {
		before := a[subject]
		if !follows(page, before) || page.GetIndex() >= maxPages {
			return false, nil
		}
		page.Data = append(before.Data, page.GetData()...) //nolint:gocritic // The new page takes the old one's place.
		delete(a, subject)
	}
	if page.GetIndex()+1 < page.GetCount() {
		a[subject] = page
		return false, nil
	}
	return true, proto.Unmarshal(page.GetData(), m)
}

// follows reports whether a page is the next of the same message as another page, which may be nil.
func follows(page, before *busv1.Page) bool {
	return before != nil && before.GetMessage() == page.GetMessage() && before.GetIndex()+1 == page.GetIndex()
}
