package nodestore

import (
	"testing"
	"testing/synctest"
	"time"
)

// steadySource gets so many bytes in each millisecond. A read returns what has gathered.
type steadySource struct {
	perMillisecond int
	emptyAt        time.Time
}

func (s *steadySource) Read(p []byte) (int, error) {
	time.Sleep(time.Until(s.emptyAt.Add(time.Millisecond)))
	gathered := min(int(time.Since(s.emptyAt).Milliseconds()), len(p)/s.perMillisecond)
	s.emptyAt = s.emptyAt.Add(time.Duration(gathered) * time.Millisecond)
	return gathered * s.perMillisecond, nil
}

func TestOnlyABusyConnectionIsReadInBatchesAndNoneFallsBehind(t *testing.T) {
	for name, c := range map[string]struct{ perMillisecond, wantReads int }{
		"quiet":               {16, 1000},
		"busy":                {256, 10},
		"busier":              {1024, 40},
		"too busy to wait at": {16384, 1000},
	} {
		synctest.Test(t, func(t *testing.T) {
			source := &steadySource{perMillisecond: c.perMillisecond, emptyAt: time.Now()}
			reader, buffer := &pacedReader{source: source, batch: 32 << 10}, make([]byte, readSize)
			readsInASecond := func() (reads int) {
				for end := time.Now().Add(time.Second); time.Now().Before(end); reads++ {
					_, _ = reader.Read(buffer)
				}
				return reads
			}
			readsInASecond()
			if reads := readsInASecond(); reads != c.wantReads || time.Since(source.emptyAt) > 0 {
				t.Errorf("%s: %d reads leave %v of data, want %d that leave none", name, reads, time.Since(source.emptyAt), c.wantReads)
			}
		})
	}
}
