package oneshot_test

import (
	"testing"

	"okenode/test/fakenode"
)

func TestMain(m *testing.M) { fakenode.Main(m) }
