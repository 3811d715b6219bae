package cloudapi

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSoftLockIsWaitedForOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := NewSoftLock(2 * time.Second)
		expectWait := func(want time.Duration) (unlock func()) {
			t.Helper()
			start := time.Now()
			unlock = lock.Lock(t.Context())
			if waited := time.Since(start); waited != want {
				t.Errorf("waited for %v, want %v", waited, want)
			}
			return unlock
		}
		unlockFirst := expectWait(0)
		expectWait(2 * time.Second)() // This caller never had the lock, and must not release it.
		time.AfterFunc(time.Second, unlockFirst)
		expectWait(time.Second)()
		expectWait(0)()
	})
}
