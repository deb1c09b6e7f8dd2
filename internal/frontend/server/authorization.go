package server

import (
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// requireAuthorization rejects a request unless its Host header names this server, its Origin header
// is absent or allowed, and it has the bearer token.
func (s *Server) requireAuthorization(nextHandler http.Handler) http.Handler {
	return errorHandlerFunc(func(w http.ResponseWriter, r *http.Request) error {
		header := w.Header()
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		if host := (&url.URL{Host: r.Host}).Hostname(); !s.isAllowedHost(r, host) {
			return newAPIError(http.StatusForbidden, "foreign_host", "the Host header %.100q is not allowed; start the server with --allow-host to allow it", host)
		}
		if origins := r.Header["Origin"]; origins != nil {
			if !containsFold(s.config.AllowedOrigins, origins[0]) {
				return newAPIError(http.StatusForbidden, "foreign_origin", "the origin %.100q is not allowed; start the server with --allow-origin to allow it", origins[0])
			}
			header.Set("Access-Control-Allow-Origin", origins[0])
			header.Set("Access-Control-Expose-Headers", "Location")
			if r.Method == http.MethodOptions { // a CORS preflight request has no token
				header.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID")
				w.WriteHeader(http.StatusNoContent)
				return nil
			}
		}
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") || subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.config.Token)) != 1 {
			header.Set("WWW-Authenticate", "Bearer")
			return newAPIError(http.StatusUnauthorized, "bad_token", "missing or invalid token; send the header Authorization: Bearer TOKEN")
		}
		nextHandler.ServeHTTP(w, r)
		return nil
	})
}

// isAllowedHost reports whether host names this server. The port is not compared, because tunnels and
// containers remap it.
func (s *Server) isAllowedHost(r *http.Request, host string) bool {
	ip := net.ParseIP(host)
	localAddr, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ip.IsLoopback() || localAddr != nil && localAddr.IP.Equal(ip) || strings.EqualFold(host, "localhost") || containsFold(s.config.AllowedHosts, host)
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}
