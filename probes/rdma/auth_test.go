package rdma

import (
	"net"
	"testing"
	"time"

	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/internal/probetest"
	"okenode/probes/result"
	"okenode/test/standin/h100"
)

const held = "Supplicant PAE state=HELD\nsuppPortStatus=Unauthorized\nEAP state=FAILURE\n"

var (
	authenticated = result.OK.Say("every port has passed 802.1X")
	notYet        = result.Waiting.Because(result.Reason{Code: "NotAuthenticated"}, "yet").On("mlx5_0")
)

func refused(why string) result.Finding {
	return result.Failed.Because(result.Reason{Code: "NotAuthenticated"}, "mlx5_0 is not authenticated: %s", why).On("mlx5_0")
}

func TestEachPortsSupplicantIsAsked(t *testing.T) {
	says := func(status string) func(*machine, net.PacketConn) {
		return func(m *machine, _ net.PacketConn) { m.statuses.Store("rdma0", status) }
	}
	for name, c := range map[string]struct {
		setup func(*machine, net.PacketConn)
		want  result.Finding
	}{
		"authenticated":        {says(h100.Authenticated), authenticated},
		"authenticating again": {says("Supplicant PAE state=AUTHENTICATING\nsuppPortStatus=Authorized\n"), authenticated},
		"refused":              {says(held), refused(`its supplicant is in the state "HELD"`)},
		"nonsense":             {says("FAIL\n"), refused(`its supplicant is in the state ""`)},
		"no answer":            {says(""), refused("its wpa_supplicant does not answer")},
		"no socket":            {func(m *machine, _ net.PacketConn) { m.remove(supplicantDir + "rdma0") }, refused("no wpa_supplicant runs for rdma0")},
		"a dead one's socket":  {func(m *machine, s net.PacketConn) { probetest.Must(m.t, s.Close()) }, refused("no wpa_supplicant runs for rdma0")},
		"a captured tree":      {func(m *machine, _ net.PacketConn) { *m.Host = *host.Tree(m.Host.Root) }, result.Unknown.Because(result.Reason{Code: "CannotProbe"}, "was not asked").On("mlx5_0")},
	} {
		t.Run(name, func(t *testing.T) {
			m := onePort(t)
			m.Keep = nil
			c.setup(m, m.supplicants(1)[0])
			m.want(day, Auth, c.want)
		})
	}
}

func TestTheDaemonFailsAPortOnlyOnceItsRefusalLasts(t *testing.T) {
	m := onePort(t)
	m.supplicants(1)
	for _, l := range []struct {
		at     time.Duration
		status string
		want   result.Finding
	}{
		{time.Minute, held, notYet}, {2 * time.Minute, held, notYet}, {29 * time.Minute, held, notYet}, {31 * time.Minute, held, refused("")},
		{32 * time.Minute, h100.Authenticated, authenticated},
		{day, held, notYet}, {day + 15*time.Second, h100.Authenticated, authenticated},
		{2 * day, held, notYet}, {2*day + 15*time.Second, held, notYet}, {2*day + 30*time.Second, held, refused("")},
	} {
		m.statuses.Store("rdma0", l.status)
		m.want(l.at, Auth, l.want)
	}
	// A port that comes back up gets its time again.
	m.write(portDown("mlx5_0"))
	m.look(3 * day)
	m.write(portUp("mlx5_0"))
	m.want(3*day, Auth, notYet)
}

func TestOnlyAsManyPortsAsTheShapeSaysMustAuthenticate(t *testing.T) {
	for name, c := range map[string]struct {
		must, running int
		tree          files
		want          result.Finding
	}{
		"all but one of all":    {16, 15, nil, result.Failed.Because(result.Reason{Code: "NotAuthenticated"}, "rdma15").On("mlx5_17")},
		"half of half":          {8, 8, nil, authenticated},
		"half, one being down":  {8, 8, portDown("mlx5_0"), result.NotChecked("rdma.link").On("mlx5_0")},
		"none of half":          {8, 0, nil, result.Failed.Because(result.Reason{Code: "NotAuthenticated"}, "rdma0").On(shape.PortNames...)},
		"not known":             {instance.NotKnown, 0, nil, result.Skipped.Because(result.Reason{Code: "No8021X"}, "")},
		"not known, but a unit": {instance.NotKnown, 0, files{supplicantUnit("rdma0"): ""}, refused("no wpa_supplicant runs")},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, fabric(), c.tree)
			m.Keep, m.Shape.AuthenticatedPorts = nil, c.must
			m.supplicants(c.running)
			m.want(day, Auth, c.want)
		})
	}
}
