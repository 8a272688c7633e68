"""A stand-in web proxy for the lab's guest. It demands a password and logs each request."""
import http.server
import urllib.error
import urllib.request


class Proxy(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        if not self.headers.get("Proxy-Authorization"):
            return self.send_error(407)
        try:
            body = urllib.request.urlopen(self.path).read()
        except urllib.error.HTTPError as refusal:
            return self.send_error(refusal.code)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


http.server.ThreadingHTTPServer(("127.0.0.1", 3128), Proxy).serve_forever()
