package main

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
)

type options struct {
	Host, Port  string
	CA          string // base64 of the PEM
	ClusterDNS  string
	KubeletArgs string
	CRIOArgs    string
	labels      []string
	roots       *x509.CertPool
}

// parseOptions reads the command line, and falls back to the files under root.
func parseOptions(args []string, root fs.FS) (options, error) {
	var opts options
	if len(args) == 0 || args[0] != "bootstrap" {
		return opts, errors.New("unknown command: the only one is bootstrap")
	}
	flags := flag.NewFlagSet("bootstrap", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&opts.Host, "apiserver-host", "", "")
	flags.StringVar(&opts.Port, "apiserver-port", "6443", "")
	flags.StringVar(&opts.CA, "ca", "", "")
	flags.StringVar(&opts.ClusterDNS, "cluster-dns", "198.51.100.10", "")
	flags.StringVar(&opts.KubeletArgs, "kubelet-extra-args", "", "")
	flags.StringVar(&opts.CRIOArgs, "crio-extra-args", "", "")
	flags.Bool("manage-gpu-services", false, "")
	flags.Func("label", "", func(label string) error {
		opts.labels = append(opts.labels, label)
		return nil
	})
	if err := flags.Parse(args[1:]); err != nil {
		return opts, err
	}
	if flags.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}

	if opts.Host == "" {
		host, err := fs.ReadFile(root, "etc/oke/oke-apiserver")
		if err != nil {
			return opts, fmt.Errorf("no --apiserver-host: %w", err)
		}
		opts.Host = strings.TrimSpace(string(host))
	}
	if net.ParseIP(opts.Host) == nil && strings.ContainsAny(opts.Host, ":/ ") {
		return opts, fmt.Errorf("the API server host %q must have no port or scheme", opts.Host)
	}

	if opts.CA == "" {
		ca, err := fs.ReadFile(root, "etc/kubernetes/ca.crt")
		if err != nil {
			return opts, fmt.Errorf("no --ca: %w", err)
		}
		opts.CA = base64.StdEncoding.EncodeToString(ca)
	}
	opts.roots = x509.NewCertPool()
	ca, err := base64.StdEncoding.DecodeString(opts.CA)
	if err != nil || strings.ContainsAny(opts.CA, "\r\n") || !opts.roots.AppendCertsFromPEM(ca) {
		return opts, errors.New("the CA must be a PEM certificate, and in --ca one line of base64")
	}
	return opts, nil
}
