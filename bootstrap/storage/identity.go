package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"

	"okenode/bootstrap/step"
	"okenode/bootstrap/upgrade"
	"okenode/probes/cluster"
	"okenode/probes/disk"
	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/state"
)

// mark says on the array itself whose it is, for when the boot volume has been replaced.
type mark struct {
	host.Versioned
	Instance string `json:"instance"`
	// Cluster is the SHA-256 of the cluster's CA.
	Cluster    string `json:"cluster"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Origin tells people where the array was before this boot volume had it.
	Origin string `json:"origin,omitempty"`
}

// identity is the mark as it is and as it should be.
type identity struct {
	old, wanted mark
	// stranger is set if kubelet's directory on the array is another node's.
	stranger bool
}

func (a *array) markPath() string { return a.home + "/.okenode.json" }

func (a *array) holdsKubelet(mounts host.Mounts) bool {
	bound, mounted := mounts.At(kubeletDir)
	return mounted && bound.Device == a.number
}

var certificateQuery = host.Query[string]{ID: "kubelet.certificate"}

// certificate follows kubelet's link by hand: it is absolute, and so leads off the array until that is bound.
func (a *array) certificate(h *host.Host) cluster.Certificate {
	pki, name := a.home+"/kubelet/pki/", "kubelet-client-current.pem"
	// The file holds kubelet's key too, which no bundle may record.
	public, _ := certificateQuery.Get(h, pki, func(h *host.Host) (string, error) {
		both, _ := h.Read(pki + path.Base(cmp.Or(h.Link(pki+name), name))) // there may be none
		return cluster.ParseCertificate(both).PEM(), nil
	})
	return cluster.ParseCertificate([]byte(public))
}

// identify goes by the mark and, where that is missing or a CA may have been rotated, by kubelet's certificate.
func (s Step) identify(h *host.Host, a *array, stored disk.Record) (identity, error) {
	old, markErr := markFile.At(a.markPath()).Load(h)
	ca, caErr := cluster.ParseCA([]byte(s.Cluster.CA))
	joined, joinErr := s.Kubelet.Joined()
	mounts, mountsErr := h.Mounts()
	if err := cmp.Or(markErr, caErr, joinErr, mountsErr); err != nil {
		return identity{}, err
	}
	// Early in a boot the credential is not in its place yet, so the record counts too.
	settled := stored.UUID == a.record.UUID && len(stored.Binds) > 0 && h.Exists(cluster.KubeletConfig)
	id := identity{old: old, wanted: mark{Versioned: host.V1, Instance: cmp.Or(s.Instance.ID, old.Instance), Cluster: ca.Fingerprint(), Origin: old.Origin}}
	id.wanted.Kubernetes = upgrade.Target(h, s.Kubelet, s.Cluster.KubernetesVersion)
	cert := a.certificate(h)
	// A mark without a version is the first release's, which a later instance did not renew.
	otherInstance := old.Instance != "" && old.Instance != id.wanted.Instance && (old.Kubernetes != "" || !settled)
	otherCluster := old.Cluster != id.wanted.Cluster && (old.Cluster != "" || cert.Node != "") && !cert.SignedBy(ca)
	otherName := cert.Node != "" && cert.Node != s.NodeName && (s.NodeName != "" || old.Instance == "" && !h.IsNamed(cert.Node))
	var origin string
	switch {
	case otherInstance && otherCluster:
		origin = "the array comes from the instance " + old.Instance + ", in another cluster"
	case otherInstance:
		origin = "the array comes from the instance " + old.Instance + ", which had this host before"
	case settled || joined && a.holdsKubelet(mounts): // A mistake in the config must not cost a working node its credential.
		id.wanted.Cluster = cmp.Or(old.Cluster, id.wanted.Cluster)
		return id, nil
	case otherCluster:
		origin = "the array was last used in another cluster"
	case otherName:
		origin = "the array was last used by the node " + cert.Node
	case stored.UUID != a.record.UUID && old.Instance+cert.Node != "":
		id.wanted.Origin = "the array is this node's own, from an earlier boot volume, so kubelet keeps its credential"
		if cluster.Older(id.wanted.Kubernetes, old.Kubernetes) {
			id.wanted.Origin += fmt.Sprintf("; it ran Kubernetes %s then, and this boot volume was set up with the older %s", old.Kubernetes, id.wanted.Kubernetes)
		}
	}
	if origin != "" {
		id.stranger, id.wanted.Origin = h.Exists(a.home+"/kubelet"), origin
	}
	return id, nil
}

// claim sets a stranger's credential and checkpoints aside, whole, before it marks the array.
func (s Step) claim(a *array, stored disk.Record) func(context.Context, *step.Machine) error {
	return func(_ context.Context, m *step.Machine) error {
		id, err := s.identify(m.Host, a, stored)
		if err != nil {
			return err
		}
		if stored.UUID != a.record.UUID { // or, after a crash, our own mark would tell of an earlier boot volume
			if err := disk.RecordFile.Save(m, a.record); err != nil {
				return err
			}
		}
		if dir := a.home + "/kubelet"; id.stranger {
			mounts, err := m.Mounts()
			if err != nil || a.holdsKubelet(mounts) || len(mounts.Within(dir)) > 0 {
				return cmp.Or(err, errors.New(dir+" is still mounted"))
			}
			aside := m.Unused(dir + ".set-aside")
			if err := errors.Join(os.Rename(m.LinkPath(dir), m.Path(aside)), m.SyncDirOf(dir)); err != nil {
				return err
			}
			id.wanted.Origin += "; kubelet's files from there are set aside in " + aside
		}
		if id.wanted == id.old {
			return nil
		}
		return markFile.At(a.markPath()).Save(m, id.wanted)
	}
}

// planClaim is given no identity for an array that cannot be looked into yet.
func (s Step) planClaim(plan *step.Plan, a *array, stored disk.Record, id *identity) {
	switch {
	case id == nil:
		plan.Add(result.Safe, "mark the array as this node's: kubelet's files on it are set aside if they are another node's", s.claim(a, stored))
	case id.stranger:
		plan.Add(result.Disruptive, "set aside kubelet's files on the array: "+id.wanted.Origin, s.claim(a, stored))
	case id.wanted != id.old:
		plan.Add(result.Safe, "mark the array as this node's", s.claim(a, stored))
	}
	if id != nil && id.old.Origin != "" {
		plan.Note("%s", id.old.Origin)
	}
}

var markFile = state.Of[mark](state.ArrayMark)
