package packages

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"okenode/bootstrap/step"
	"okenode/probes/result"
	"okenode/test/fakehost"
	"okenode/test/standin/kubelet"
)

func TestDownloadConverges(t *testing.T) {
	fakehost.Converges(t, func(t *testing.T) (*fakehost.Host, func() step.Planner) {
		h, node := machine(t)
		return h, func() step.Planner { return &Download{Node: node} }
	})
}

func TestRefreshFailsOnlyForOurOwnSource(t *testing.T) {
	const stale = "Some index files failed to download. They have been ignored, or old ones used instead.\n"
	failed := func(uri, why string) string { return "Err:1 " + uri + " stable InRelease\n  " + why + "\n" }
	noRelease := func(uri string) string {
		return "Err:6 " + uri + " jammy Release\n  404  Not Found [IP: 192.0.2.1 443]\n" + reading + "E: The repository '" + uri + " jammy Release' does not have a Release file.\n"
	}
	// Without a Release file, apt asks for the index in each compression, and reports each miss.
	index := func(outcome, uri string) string { return outcome + ":3 " + uri + " ./ Packages\n" }
	misses := func(uri string) string { return strings.Repeat(index("Err", uri)+"  404  File not found\n", 6) }
	const vendor = "https://vendor.invalid/deb"
	unavailable := fakehost.Say(failed(mirror, "503  Service Unavailable") + reading + "W: Failed to fetch " + mirror + "/dists/stable/InRelease  503  Service Unavailable\nW: " + stale)
	for name, c := range map[string]struct {
		refresh          fakehost.Reply
		spare            []string
		verdict, message string
	}{
		"all work":              {fakehost.Say(reading), nil, "ok", "is downloaded"},
		"a vendor is dead":      {fakehost.Exit(100, noRelease(vendor)), nil, "warning UnrelatedSourceFailed", "vendor.invalid/deb jammy Release 404"},
		"a lookalike is dead":   {fakehost.Exit(100, noRelease(mirror+"-tools")), nil, "warning UnrelatedSourceFailed", "oke-tools"},
		"503 with old indexes":  {unavailable, nil, "waiting RepositoryUnreachable", "503 Service Unavailable"},
		"a second mirror works": {unavailable, []string{"https://spare.invalid/oke"}, "ok", "is downloaded"},
		"ours is dead, and the summary names only a vendor": {
			fakehost.Exit(100, failed(mirror, "404  Not Found")+noRelease(vendor)), nil, "waiting RepositoryUnreachable", "/p/***/oke stable InRelease 404",
		},
		"a vendor's index comes at the last try": {fakehost.Say(misses(vendor) + index("Get", vendor) + reading), nil, "ok", "is downloaded"},
		"ours is unchanged at the last try":      {fakehost.Say(misses(mirror) + index("Hit", mirror) + reading), nil, "ok", "is downloaded"},
		"an optional index is done without":      {fakehost.Say(misses(mirror) + index("Ign", mirror) + reading), nil, "ok", "is downloaded"},
		"ours misses at every try":               {fakehost.Say(misses(mirror) + reading), nil, "waiting RepositoryUnreachable", "404 File not found"},
		"ours comes, and is damaged": {
			fakehost.Say(index("Get", mirror) + index("Err", mirror) + "  Hash Sum mismatch\n" + reading), nil, "waiting RepositoryUnreachable", "Hash Sum mismatch",
		},
		"unreadable sources": {fakehost.Exit(100, "E: The list of sources could not be read.\n"), nil, "failed ChangeFailed", "could not be read"},
	} {
		t.Run(name, func(t *testing.T) {
			h, node := machine(t)
			h.On(update, c.refresh)
			node.Repos.Mirrors = append(node.Repos.Mirrors, c.spare...)
			res := h.PassOne(&Download{Node: node})
			expect(t, res, c.verdict, c.message)
			if h.Exists(archive) != res.State.Passes() {
				t.Errorf("downloaded: %v, in state %s", h.Exists(archive), res.State)
			}
		})
	}
}

func TestMissingVersionNamesThoseOnOffer(t *testing.T) {
	h, node := machine(t)
	h.On(simulate, fakehost.Exit(100, "E: Unable to locate package "+name+"\nE: Couldn't find any package by glob '"+name+"'\n"))
	h.On("apt-cache pkgnames oci-oke-node-all-", fakehost.Say(name+"0\noci-oke-node-all-1.34.1\n"))
	expect(t, h.PassOne(&Download{Node: node}), "blocked PackageNotFound", "has no "+name+"; it has [1.34.1 1.34.20]")
}

func TestAnUpgradeToAMissingVersionSaysHowToCallItOff(t *testing.T) {
	h, node := machine(t)
	kubelet.Join(t, h)
	if remedy := result.In(node.notFound(nil)).Remedy; !strings.Contains(remedy, "--start-over") {
		t.Errorf("the remedy is %q", remedy)
	}
}

func TestMissingVersionIsWaitedForWhileAMirrorIsDown(t *testing.T) {
	h, node := machine(t)
	node.Repos.Mirrors = append(node.Repos.Mirrors, "https://spare.invalid/oke")
	h.On(update, fakehost.Say("W: Failed to fetch "+mirror+"/dists/stable/InRelease  503  Service Unavailable\n"))
	h.On(simulate, fakehost.Exit(100, "E: Unable to locate package "+name+"\n"))
	h.On("apt-cache pkgnames", fakehost.Say(""))
	expect(t, h.PassOne(&Download{Node: node}), "waiting RepositoryUnreachable", "503")
}

func TestProxyReachesAptByAPrivateFile(t *testing.T) {
	h, node := machine(t)
	node.Proxy = step.Proxy{URL: "http://me:S3CRET@proxy.invalid:3128", NoProxy: []string{"a.invalid", "b.invalid"}}
	for _, p := range []step.Planner{&Download{Node: node}, &Install{Node: node}} {
		expect(t, h.PlanOne(p), "pending", "")
		expect(t, h.PassOne(p), "ok", name)
	}
	want := fmt.Sprintf("-rw------- Acquire::http::Proxy %[1]q;\nAcquire::https::Proxy %[1]q;\n", node.Proxy.URL)
	if got := h.Tree()[proxyConfig]; got != want || len(h.Jobs) != 3 {
		t.Errorf("got %q after %d jobs", got, len(h.Jobs))
	}
	for _, job := range h.Jobs {
		if !strings.HasSuffix(strings.Join(job.Argv, " "), "--config-file "+proxyConfig) || !slices.Contains(job.Env, "no_proxy=a.invalid,b.invalid") {
			t.Errorf("no proxy in %+v", job)
		}
	}
	if all := fmt.Sprint(h.Calls, h.Jobs); strings.Contains(all, "S3CRET") {
		t.Errorf("the password shows: %s", all)
	}
}

func TestRefusalLastsWithALocalRepository(t *testing.T) {
	h, node := machine(t)
	h.On("apt-get install --print-uris", fakehost.Say("'file:/srv/oke/pool/kubelet.deb' kubelet_1.34.2_amd64.deb 640 \n"))
	h.On(simulate, fakehost.Say(simulation+"Remv containerd.io [1.7.22-1]\n"))
	for range 2 {
		expect(t, h.PassOne(&Download{Node: node}), "blocked WouldMoveOtherPackages", "remove containerd.io")
	}
}
