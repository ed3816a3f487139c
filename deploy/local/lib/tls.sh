# shellcheck shell=bash
# An authority that lives as long as the stack, its certificates for 127.0.0.1 and for a client, and a key that signs tokens.

tls_prepare() {
  local draft=$STACK_DIR/tls.draft new=(openssl req -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes)
  [[ ! -d $STACK_DIR/tls ]] || return 0
  PATH=$CACHE/tools/bin:$PATH
  ensure "the openssl command" openssl_is_usable openssl "$CACHE/tools" openssl
  install -d -m 700 "$draft"
  (
    cd "$draft" &&
      "${new[@]}" -x509 -days 365 -subj /CN=authority -keyout ca.key -out ca.crt &&
      "${new[@]}" -subj /CN=server -keyout server.key -out server.csr &&
      openssl x509 -req -in server.csr -days 365 -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt \
        -extfile <(echo 'subjectAltName = IP:127.0.0.1') &&
      cat server.key server.crt >server.pem &&
      "${new[@]}" -subj /CN=client -keyout client.key -out client.csr &&
      openssl x509 -req -in client.csr -days 365 -CA ca.crt -CAkey ca.key -out client.crt &&
      openssl genrsa -out issuer.key 2048 &&
      tls_key_set issuer.key >issuer.json
  ) >"$STACK_DIR/tls.log" 2>&1 || die_with_log "openssl could not make certificates" "$STACK_DIR/tls.log"
  mv "$draft" "$STACK_DIR/tls"
}

# tls_key_set KEY: the public half of an RSA key, as a JSON Web Key Set.
tls_key_set() {
  local modulus
  modulus=$(openssl rsa -in "$1" -noout -modulus | sed 's/^Modulus=//; s/../\\x&/g')
  modulus=$(printf %b "$modulus" | openssl base64 -A | tr '+/' '-_' | tr -d =)
  printf '{"keys": [{"kty": "RSA", "kid": "stack", "alg": "RS256", "use": "sig", "e": "AQAB", "n": "%s"}]}' "$modulus"
}
