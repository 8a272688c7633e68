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

var markFile = state.Of[mark](state.ArrayMark)

// mark says on the array itself whose it is, for when the boot volume has been replaced.
type mark struct {
	host.Versioned
	Instance string `json:"instance"`
	// Cluster is the SHA-256 of the cluster's CA.
	Cluster    string `json:"cluster"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Origin says, for people, where the array was before this boot volume had it.
	Origin string `json:"origin,omitempty"`
}

// identity is the mark as it is and as it should be.
type identity struct {
	old, wanted mark
	// foreignKubelet is set if kubelet's directory on the array is another node's.
	foreignKubelet bool
}

func (a *array) markPath() string { return a.home + "/.okenode.json" }

// kubeletSource is kubelet's directory on the array.
func (a *array) kubeletSource() string { return a.home + "/kubelet" }

// isBoundToKubelet reports whether kubelet's directory is mounted from the array.
func (a *array) isBoundToKubelet(mounts host.Mounts) bool {
	bound, mounted := mounts.At(kubeletDir)
	return mounted && bound.Device == a.number
}

var certificateQuery = host.Query[string]{ID: "kubelet.certificate"}

// certificate returns kubelet's, as it is on the array. It resolves kubelet's link itself:
// that is absolute, and so leads off the array until the directory is bound.
func (a *array) certificate(h *host.Host) cluster.Certificate {
	const current = "kubelet-client-current.pem"
	pki := a.kubeletSource() + "/pki/"
	// The file holds kubelet's key too, which no bundle may record.
	public, _ := certificateQuery.Get(h, pki, func(h *host.Host) (string, error) {
		name := path.Base(cmp.Or(h.Link(pki+current), current))
		certAndKey, _ := h.Read(pki + name) // there may be none
		return cluster.ParseCertificate(certAndKey).PEM(), nil
	})
	return cluster.ParseCertificate([]byte(public))
}

// identify decides whose the array's contents are. It goes by the mark and, where that is missing or a CA
// may have been rotated, by kubelet's certificate.
func (s Step) identify(h *host.Host, a *array, stored disk.Record) (identity, error) {
	old, markErr := markFile.At(a.markPath()).Load(h)
	ca, caErr := cluster.ParseCA([]byte(s.Cluster.CA))
	joined, joinErr := s.Kubelet.Joined()
	mounts, mountsErr := h.Mounts()
	if err := cmp.Or(markErr, caErr, joinErr, mountsErr); err != nil {
		return identity{}, err
	}
	wanted := mark{
		Versioned:  host.V1, // so that it compares equal to a stored mark
		Instance:   cmp.Or(s.Instance.ID, old.Instance),
		Cluster:    ca.Fingerprint(),
		Kubernetes: upgrade.Target(h, s.Kubelet, s.Cluster.KubernetesVersion),
		Origin:     old.Origin,
	}
	cert := a.certificate(h)

	isRecorded := stored.UUID == a.record.UUID
	wasBound := isRecorded && len(stored.Binds) > 0
	// Early in a boot the credential is not mounted yet, so the record counts as much as a running kubelet.
	joinedByRecord := wasBound && h.Exists(cluster.KubeletConfig)
	joinedByMount := joined && a.isBoundToKubelet(mounts)

	instanceDiffers := old.Instance != "" && old.Instance != wanted.Instance
	// A mark without a Kubernetes version is from a release that did not renew it for a later instance.
	markIsOutdated := old.Kubernetes == "" && joinedByRecord
	otherInstance := instanceDiffers && !markIsOutdated

	hadCluster := old.Cluster != "" || cert.Node != ""
	caDiffers := hadCluster && old.Cluster != wanted.Cluster
	otherCluster := caDiffers && !cert.SignedBy(ca)
	otherName := s.namesAnotherNode(h, cert, old)
	hadNode := old.Instance != "" || cert.Node != ""

	var foreignOrigin string
	switch {
	case otherInstance && otherCluster:
		foreignOrigin = "the array comes from the instance " + old.Instance + ", in another cluster"
	case otherInstance:
		foreignOrigin = "the array comes from the instance " + old.Instance + ", which had this host before"
	case joinedByRecord || joinedByMount:
		// A mistake in the config must not cost a working node its credential.
		wanted.Cluster = cmp.Or(old.Cluster, wanted.Cluster)
	case otherCluster:
		foreignOrigin = "the array was last used in another cluster"
	case otherName:
		foreignOrigin = "the array was last used by the node " + cert.Node
	case hadNode && !isRecorded:
		wanted.Origin = ownOrigin(old, wanted)
	}
	if foreignOrigin == "" {
		return identity{old: old, wanted: wanted}, nil
	}
	wanted.Origin = foreignOrigin
	return identity{old: old, wanted: wanted, foreignKubelet: h.Exists(a.kubeletSource())}, nil
}

// namesAnotherNode reports whether kubelet's certificate is for another name than this Node is to have.
func (s Step) namesAnotherNode(h *host.Host, cert cluster.Certificate, old mark) bool {
	if cert.Node == "" || cert.Node == s.NodeName {
		return false
	}
	if s.NodeName != "" {
		return true
	}
	// The Node is named by its address. A mark that names an instance is better evidence than that.
	return old.Instance == "" && !h.IsNamed(cert.Node)
}

// ownOrigin is the Origin of an array that this node used before its boot volume was replaced.
func ownOrigin(old, wanted mark) string {
	origin := "the array is this node's own, from an earlier boot volume, so kubelet keeps its credential"
	if cluster.Older(wanted.Kubernetes, old.Kubernetes) {
		origin += fmt.Sprintf("; it ran Kubernetes %s then, and this boot volume was set up with the older %s",
			old.Kubernetes, wanted.Kubernetes)
	}
	return origin
}

// planClaim marks the array as this node's. id is nil for an array that is not mounted yet.
func (s Step) planClaim(plan *step.Plan, a *array, stored disk.Record, id *identity) {
	claim := func(_ context.Context, m *step.Machine) error { return s.claim(m, a, stored) }
	if id == nil {
		plan.Add(result.Safe,
			"mark the array as this node's: kubelet's files on it are set aside if they are another node's", claim)
		return
	}
	if id.foreignKubelet {
		plan.Add(result.Disruptive, "set aside kubelet's files on the array: "+id.wanted.Origin, claim)
	} else if id.wanted != id.old {
		plan.Add(result.Safe, "mark the array as this node's", claim)
	}
	if id.old.Origin != "" {
		plan.Note("%s", id.old.Origin)
	}
}

// claim sets another node's credential and checkpoints aside, whole, before it marks the array.
func (s Step) claim(m *step.Machine, a *array, stored disk.Record) error {
	id, err := s.identify(m.Host, a, stored)
	if err != nil {
		return err
	}
	// The record comes first. After a crash, our own mark without a record would look like an earlier boot volume's.
	if stored.UUID != a.record.UUID {
		if err := disk.RecordFile.Save(m, a.record); err != nil {
			return err
		}
	}
	if id.foreignKubelet {
		aside, err := a.setKubeletAside(m)
		if err != nil {
			return err
		}
		id.wanted.Origin += "; kubelet's files from there are set aside in " + aside
	}
	if id.wanted == id.old {
		return nil
	}
	return markFile.At(a.markPath()).Save(m, id.wanted)
}

// setKubeletAside renames kubelet's directory on the array, and returns the new name.
func (a *array) setKubeletAside(m *step.Machine) (string, error) {
	dir := a.kubeletSource()
	mounts, err := m.Mounts()
	if err != nil {
		return "", err
	}
	if a.isBoundToKubelet(mounts) || len(mounts.Within(dir)) > 0 {
		return "", errors.New(dir + " is still mounted")
	}
	aside := m.Unused(dir + ".set-aside")
	return aside, errors.Join(os.Rename(m.LinkPath(dir), m.Path(aside)), m.SyncDirOf(dir))
}
