package sandbox

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/errand/errand/internal/base/netutil"
	"github.com/errand/errand/internal/process"
)

// privateProxyPort is the proxy's port in a network namespace. It is above the kernel's default
// ephemeral port range.
const privateProxyPort = 61128

// egressProxy is the sandbox's only route to other hosts: an HTTP proxy in errand's process that
// connects only to allowed destinations.
type egressProxy struct {
	allowedHosts allowList
	// upstream returns the user's proxy for a URL, or nil if none is configured.
	upstream func(*url.URL) (*url.URL, error)
	// credentials authenticates this run's commands when the loopback interface is shared with
	// other runs.
	credentials *url.Userinfo
	server      *http.Server
	ctx         context.Context
	cancel      context.CancelFunc
	mu          sync.Mutex
	deniedHosts []string
}

func newEgressProxy(allowedHosts allowList, env []string) *egressProxy {
	getenv := func(name string) string {
		return cmp.Or(process.Getenv(env, name), process.Getenv(env, strings.ToLower(name)))
	}
	upstreamConfig := httpproxy.Config{HTTPProxy: getenv("HTTP_PROXY"), HTTPSProxy: getenv("HTTPS_PROXY"), NoProxy: getenv("NO_PROXY")}
	p := &egressProxy{allowedHosts: allowedHosts, upstream: upstreamConfig.ProxyFunc()}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.server = &http.Server{
		Handler: p, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return p.ctx },
	}
	return p
}

// startListening returns the environment variables that direct commands to the proxy. If
// privateLoopback is true, it opens no listener: the supervisor creates one in the network
// namespace.
func (p *egressProxy) startListening(privateLoopback bool) (env []string, err error) {
	address := url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", privateProxyPort)}
	if !privateLoopback {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		p.credentials = url.UserPassword("errand", rand.Text())
		address.Host = listener.Addr().String()
		address.User = p.credentials
		p.serveListener(listener)
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy", "npm_config_proxy", "npm_config_https_proxy"} {
		env = append(env, name+"="+address.String())
	}
	return append(env, "NO_PROXY=localhost,127.0.0.1,::1", "no_proxy=localhost,127.0.0.1,::1", "NODE_USE_ENV_PROXY=1"), nil
}

func (p *egressProxy) serveListener(listener net.Listener) {
	go p.server.Serve(listener) //nolint:errcheck // Serve returns when the server is closed
}

// forwardPort forwards each connection on listener to port on the host's loopback interface.
func (p *egressProxy) forwardPort(listener net.Listener, port int) {
	context.AfterFunc(p.ctx, func() { _ = listener.Close() })
	go func() {
		for {
			clientConn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer clientConn.Close()
				if serverConn, err := new(net.Dialer).DialContext(p.ctx, "tcp", fmt.Sprint("localhost:", port)); err == nil {
					p.relayConnections(clientConn, clientConn, serverConn)
				}
			}()
		}
	}()
}

func (p *egressProxy) close() {
	p.cancel()
	_ = p.server.Close()
}

func formatBasicAuth(credentials *url.Userinfo) string {
	password, _ := credentials.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials.Username()+":"+password))
}

func (p *egressProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if p.credentials != nil && subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(formatBasicAuth(p.credentials))) != 1 {
		w.Header().Set("Proxy-Authenticate", `Basic realm="errand"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
		return
	}
	target := *r.URL
	if r.Method == http.MethodConnect {
		target.Scheme = "https"
	}
	destination := formatHostPort(&target)
	host, portText, _ := net.SplitHostPort(destination)
	port, _ := strconv.Atoi(portText)
	isAllowed, exactMatch := p.allowedHosts.matchDestination(host, port)
	if !isAllowed {
		p.recordDenial(destination)
		http.Error(w, "errand's sandbox does not allow this host", http.StatusForbidden)
		return
	}
	upstream, err := p.upstream(&target)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	if _, parseErr := netip.ParseAddr(host); parseErr != nil && upstream == nil {
		dialer.Control = func(_, address string, _ syscall.RawConn) error { return checkResolvedAddress(address, exactMatch) }
	}
	if r.Method == http.MethodConnect {
		p.serveTunnel(w, dialer, destination, upstream)
		return
	}
	(&httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport:     &http.Transport{DialContext: dialer.DialContext, Proxy: http.ProxyURL(upstream), DisableKeepAlives: true, DisableCompression: true},
		FlushInterval: -1,
		ErrorLog:      p.server.ErrorLog,
	}).ServeHTTP(w, r)
}

// checkResolvedAddress rejects a link-local address, such as that of a cloud metadata service.
// Unless exactMatch is true, it also rejects every other non-public address.
func checkResolvedAddress(address string, exactMatch bool) error {
	parsedAddress, err := netip.ParseAddrPort(address)
	ip := parsedAddress.Addr().Unmap()
	if err != nil || ip.IsLinkLocalUnicast() || !exactMatch && !netutil.IsPublic(ip) {
		return fmt.Errorf("the host resolves to the private address %s", ip)
	}
	return nil
}

func (p *egressProxy) serveTunnel(w http.ResponseWriter, dialer *net.Dialer, destination string, upstream *url.URL) {
	serverConn, err := p.dialDestination(dialer, destination, upstream)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer serverConn.Close()
	clientConn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer clientConn.Close()
	if _, err := io.WriteString(clientConn, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		p.relayConnections(clientConn, buffered.Reader, serverConn)
	}
}

func (p *egressProxy) dialDestination(dialer *net.Dialer, destination string, upstream *url.URL) (net.Conn, error) {
	if upstream == nil {
		return dialer.DialContext(p.ctx, "tcp", destination)
	}
	conn, err := dialer.DialContext(p.ctx, "tcp", formatHostPort(upstream))
	if err != nil {
		return nil, err
	}
	if upstream.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: upstream.Hostname()})
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: destination}, Host: destination, Header: http.Header{}}
	if upstream.User != nil {
		request.Header.Set("Proxy-Authorization", formatBasicAuth(upstream.User))
	}
	_ = conn.SetDeadline(time.Now().Add(dialer.Timeout))
	_ = request.Write(conn) // if the write fails, reading the response also fails
	// Read one byte at a time, so that no tunnel data remains in the buffer.
	response, err := http.ReadResponse(bufio.NewReader(oneByteReader{conn}), request) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New("the upstream proxy returned " + response.Status)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, conn.SetDeadline(time.Time{})
}

type oneByteReader struct{ io.Reader }

func (r oneByteReader) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(1, len(p))]) }

// relayConnections copies data in both directions and propagates half-closes, until both
// directions reach EOF or the proxy is closed.
func (p *egressProxy) relayConnections(clientConn net.Conn, clientReader io.Reader, serverConn net.Conn) {
	defer serverConn.Close()
	defer context.AfterFunc(p.ctx, func() {
		_ = clientConn.Close()
		_ = serverConn.Close()
	})()
	copyStream := func(destination net.Conn, source io.Reader) {
		_, _ = io.Copy(destination, source)
		if halfCloser, ok := destination.(interface{ CloseWrite() error }); ok {
			_ = halfCloser.CloseWrite()
		}
	}
	var group sync.WaitGroup
	group.Go(func() { copyStream(serverConn, clientReader) })
	copyStream(clientConn, serverConn)
	group.Wait()
}

func (p *egressProxy) recordDenial(destination string) {
	const maxDeniedHosts = 5
	name := strings.TrimSuffix(strings.TrimSuffix(destination, ":443"), ":80")
	p.mu.Lock()
	defer p.mu.Unlock()
	// Validate name, because it appears in a suggested flag that the user may copy to a shell.
	if new(allowList).addEntry(strings.ToLower(name)) == nil && strings.ContainsAny(name, ".:") && !strings.Contains(name, "*") &&
		len(p.deniedHosts) < maxDeniedHosts && !slices.Contains(p.deniedHosts, name) {
		p.deniedHosts = append(p.deniedHosts, name)
	}
}

func (p *egressProxy) drainDeniedHosts() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	deniedHosts := p.deniedHosts
	p.deniedHosts = nil
	return deniedHosts
}
