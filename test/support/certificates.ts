import "reflect-metadata";
import { createPrivateKey, KeyObject, webcrypto } from "node:crypto";
import { writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import * as x509 from "@peculiar/x509";
import { scratchFolder } from "./scratch.ts";

/** A certificate and its private key, both as PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

const ecdsa = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const rsa = { name: "RSASSA-PKCS1-v1_5", hash: "SHA-256" };
const dayMs = 86_400_000;

function validity(): { notBefore: Date; notAfter: Date } {
  return { notBefore: new Date(Date.now() - dayMs), notAfter: new Date(Date.now() + 365 * dayMs) };
}

function asPem(certificate: x509.X509Certificate, key: webcrypto.CryptoKey): KeyPair {
  return {
    cert: `${certificate.toString("pem")}\n`,
    key: KeyObject.from(key).export({ type: "sec1", format: "pem" }).toString(),
  };
}

/** A root, or an intermediate of `parent`. */
export async function createAuthority(commonName = "caphz-test-ca", parent?: KeyPair): Promise<KeyPair> {
  const keys = await webcrypto.subtle.generateKey(ecdsa, true, ["sign", "verify"]);
  const subject = [{ CN: [commonName] }];
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: parent ? new x509.X509Certificate(parent.cert).subjectName : subject,
    publicKey: keys.publicKey,
    signingKey: parent ? createPrivateKey(parent.key).toCryptoKey(ecdsa, false, ["sign"]) : keys.privateKey,
    signingAlgorithm: ecdsa,
    ...validity(),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
    ],
  });
  return asPem(certificate, keys.privateKey);
}

/** A serving certificate for these addresses and DNS names. The authority's key is RSA or P-256. */
export async function issueCertificate(authority: KeyPair, hosts = ["127.0.0.1", "localhost"]): Promise<KeyPair> {
  const authorityKey = createPrivateKey(authority.key);
  const signingAlgorithm = authorityKey.asymmetricKeyType === "rsa" ? rsa : ecdsa;
  const keys = await webcrypto.subtle.generateKey(ecdsa, true, ["sign", "verify"]);
  const certificate = await x509.X509CertificateGenerator.create({
    subject: [{ CN: [hosts[0] ?? "localhost"] }],
    issuer: new x509.X509Certificate(authority.cert).subjectName,
    publicKey: keys.publicKey,
    signingKey: authorityKey.toCryptoKey(signingAlgorithm, false, ["sign"]),
    signingAlgorithm,
    ...validity(),
    extensions: [
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension(hosts.map((value) => ({ type: isIP(value) ? "ip" : "dns", value }))),
    ],
  });
  return asPem(certificate, keys.privateKey);
}

/** Writes `tls.crt` and `tls.key`, as `--webhook-cert-dir` expects them, and returns the folder. */
export function writeKeyPair(pair: KeyPair, folder = scratchFolder("certificate")): string {
  writeFileSync(join(folder, "tls.crt"), pair.cert);
  writeFileSync(join(folder, "tls.key"), pair.key, { mode: 0o600 });
  return folder;
}
