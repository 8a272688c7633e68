package kube

import (
	"bytes"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
)

// credentials finds kubelet's credential. That lies on the array whose loss we have to report, so it falls
// back on the last one that could be read, and then on a spare copy on the boot volume.
type credentials struct {
	kubelet cluster.Kubelet
	last    cluster.Credential
	// onSpare is set while last is the spare, and spareRefused once the cluster has refused the spare.
	onSpare, spareRefused bool
}

func (c *credentials) current() (cluster.Credential, error) {
	credential, err := c.kubelet.Credential()
	if err == nil {
		c.last, c.onSpare, c.spareRefused = credential, false, false
		return credential, nil
	}
	isNode := c.kubelet.Host.Exists(cluster.KubeletConfig)
	if isNode && c.fallBack(credential) {
		return c.last, nil
	}
	if c.kubelet.JustBootstrapped() { // kubelet writes its kubeconfig in place, and we may have read half of it
		return credential, cluster.ErrNotJoined
	}
	return credential, err
}

// fallBack reports whether there is an earlier credential. Of the present one, only the server and the CA may be known.
func (c *credentials) fallBack(present cluster.Credential) bool {
	if c.last.Node != "" {
		return true
	}
	spare, _ := c.kubelet.Host.Read(cluster.SparePath) // one that cannot be read names no Node
	name := cluster.ParseCertificate(spare).Node
	if name == "" || c.spareRefused {
		return false
	}
	c.last = cluster.Credential{Node: name, Server: present.Server, CA: present.CA, Cert: spare, Key: spare}
	c.onSpare = true
	return true
}

// dropSpareIfRefused turns the refusal of an expired spare into ErrNotJoined. Any other error passes through.
func (c *credentials) dropSpareIfRefused(err error) error {
	if !c.onSpare || !apierrors.IsUnauthorized(err) {
		return err
	}
	c.last, c.onSpare, c.spareRefused = cluster.Credential{}, false, true
	return cluster.ErrNotJoined
}

// currentCredential also renews the spare whenever kubelet has a new certificate.
func (r *Reporter) currentCredential() (cluster.Credential, error) {
	before := r.credentials.last
	credential, err := r.credentials.current()
	isNew := err == nil && !bytes.Equal(credential.Cert, before.Cert)
	if isNew && !r.credentials.onSpare {
		if err := keepSpare(r.Kubelet, credential); err != nil {
			r.Log.Warn("after a restart without the array, its loss cannot be reported on the Node: " + err.Error())
		}
	}
	return credential, err
}

// keepSpare copies the credential to the boot volume, where it would lie had okenode not moved it to the array.
func keepSpare(kubelet cluster.Kubelet, credential cluster.Credential) error {
	pem := string(credential.Cert)
	if !bytes.Equal(credential.Key, credential.Cert) { // kubelet usually keeps both in one file
		pem += "\n" + string(credential.Key)
	}
	h := kubelet.Host
	old, _ := h.Read(cluster.SparePath) // one that cannot be read is written again
	if string(old) == pem || !h.Exists(disk.RecordFile.Path) {
		return nil
	}
	return (&step.Machine{Host: h}).Write(step.File{Path: cluster.SparePath, Content: pem, Secret: true})
}
