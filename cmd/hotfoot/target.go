package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/hotfootdb/hotfoot/config"
)

// target is the node that a command talks to: the one that flags or variables name, else the one
// on this machine that --config or TALARIA describes, else the one on the default ports.
type target struct {
	configFile, grpc, http, token, ca, cert, key string
	serverName                                   string // that the node's certificate has, if the address is not in it
	tls                                          bool
	log                                          string // an adopted log, in place of the node's own
}

// withLogFlag is for a command that concerns one log, and its subcommands. They call ofLog.
func (t *target) withLogFlag(cmd *cobra.Command) *cobra.Command {
	cmd.PersistentFlags().StringVar(&t.log, "log", "", "the `ID` of a log that the node has adopted, in place of its own")
	return cmd
}

func (t *target) ofLog(path string) string {
	if t.log == "" {
		return path
	}
	return path + "?log=" + url.QueryEscape(t.log)
}

// addConfigFlag is for a command that reads the node's config.
func (t *target) addConfigFlag(flags *pflag.FlagSet) {
	flags.StringVarP(&t.configFile, "config", "c", "", "the node's YAML config `file` (or $TALARIA)")
}

// addClientFlags is only for a command that calls a node: `serve --token` must not seem to have secured one.
func (t *target) addClientFlags(flags *pflag.FlagSet) {
	t.addConfigFlag(flags)
	flags.StringVar(&t.grpc, "grpc", "", "the node's gRPC `host:port` (or $HOTFOOT_GRPC; default 127.0.0.1:8080)")
	flags.StringVar(&t.http, "http", "", "the node's HTTP `host:port` or URL (or $HOTFOOT_HTTP; default 127.0.0.1:8081)")
	flags.StringVar(&t.token, "token", "", "a bearer `token` (or $HOTFOOT_TOKEN, which other users cannot see, or the file $HOTFOOT_TOKEN_FILE)")
	flags.BoolVar(&t.tls, "tls", false, "connect with TLS; --ca and --cert imply it")
	flags.StringVar(&t.ca, "ca", "", "a PEM `file` of the CAs that sign the node's certificate (or $HOTFOOT_CA)")
	flags.StringVar(&t.cert, "cert", "", "a PEM `file` with a client certificate (or $HOTFOOT_CERT)")
	flags.StringVar(&t.key, "key", "", "a PEM `file` with that certificate's key (or $HOTFOOT_KEY)")
}

// complete fills from variables what no flag has given, and takes an address with no host for this machine's.
func (t *target) complete() error {
	if t.grpc == "" && t.http == "" { // a flag may name another node than the variables do
		t.grpc, t.http = os.Getenv("HOTFOOT_GRPC"), os.Getenv("HOTFOOT_HTTP")
	}
	for _, address := range []*string{&t.grpc, &t.http} {
		if strings.HasPrefix(*address, ":") {
			*address = "127.0.0.1" + *address
		}
	}
	for name, value := range map[string]*string{"HOTFOOT_TOKEN": &t.token, "HOTFOOT_CA": &t.ca, "HOTFOOT_CERT": &t.cert, "HOTFOOT_KEY": &t.key} {
		*value = cmp.Or(*value, os.Getenv(name))
	}
	if path := os.Getenv("HOTFOOT_TOKEN_FILE"); path != "" && t.token == "" {
		token, err := os.ReadFile(path)
		if err != nil {
			return fmt.Errorf("HOTFOOT_TOKEN_FILE: %w", err)
		}
		t.token = strings.TrimSpace(string(token))
	}
	return nil
}

// config loads the node's config.
func (t *target) config(ctx context.Context) (*config.Config, error) {
	return config.Load(ctx, t.configFile)
}

// grpcAddress and httpAddress never fall back on the local node once another has been named, if only by its other port.
func (t *target) grpcAddress(ctx context.Context) (string, error) {
	switch {
	case t.grpc != "":
		return t.grpc, nil
	case t.http != "":
		return "", errors.New("this command uses the node's gRPC port, and only its HTTP port is named: pass --grpc")
	}
	return t.localAddress(ctx, func(c *config.Config) config.Port { return c.Writers.GRPC.Port })
}

func (t *target) httpAddress(ctx context.Context) (string, error) {
	switch {
	case t.http != "":
		return t.http, nil
	case t.grpc != "":
		return "", errors.New("this command uses the node's HTTP port, and only its gRPC port is named: pass --http")
	}
	return t.localAddress(ctx, httpPort)
}

func httpPort(c *config.Config) config.Port { return c.HTTP.Port }

// localAddress returns a port of the node that the config describes.
func (t *target) localAddress(ctx context.Context, port func(*config.Config) config.Port) (string, error) {
	cfg, err := t.config(ctx)
	if err != nil {
		return "", err
	}
	host := cfg.Bind
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	if cfg.TLS != nil {
		t.adopt(cfg.TLS, host)
	}
	return net.JoinHostPort(host, strconv.Itoa(port(cfg))), nil
}

// adopt takes what flags and variables leave open from the local node's own TLS files.
func (t *target) adopt(c *config.TLS, host string) {
	t.tls, t.ca = true, cmp.Or(t.ca, c.CA)
	if c.ClientAuth && t.cert == "" {
		t.cert, t.key = c.Cert, c.Key
	}
	// A node's certificate seldom names loopback. If this user cannot read it, the address has to do.
	pair, err := tls.LoadX509KeyPair(c.Cert, c.Key)
	if err == nil && pair.Leaf.VerifyHostname(host) != nil && len(pair.Leaf.DNSNames) > 0 {
		t.serverName = strings.Replace(pair.Leaf.DNSNames[0], "*", "local", 1)
	}
}

// tlsConfig returns nil for plain text.
func (t *target) tlsConfig() (*tls.Config, error) {
	if !t.tls && t.ca == "" && t.cert == "" {
		return nil, nil
	}
	c := &tls.Config{ServerName: t.serverName}
	if t.ca != "" {
		pem, err := os.ReadFile(t.ca)
		if err != nil {
			return nil, fmt.Errorf("--ca: %w", err)
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("--ca: %s holds no PEM certificate", t.ca)
		}
	}
	if t.cert != "" {
		pair, err := tls.LoadX509KeyPair(t.cert, cmp.Or(t.key, t.cert))
		if err != nil {
			return nil, fmt.Errorf("--cert and --key: %w", err)
		}
		c.Certificates = []tls.Certificate{pair}
	}
	return c, nil
}
