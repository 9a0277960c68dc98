import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile } from "node:fs/promises";

export interface KeyPair {
  cert: string;
  key: string;
}

export class CertificateError extends Error {
  readonly code = "bad_webhook_certificate";
}

/** Fails for a pair that is caught half-written, so that it never replaces one that works. */
export async function readKeyPair(certPath: string, keyPath: string): Promise<KeyPair> {
  try {
    const [cert, key] = await Promise.all([readFile(certPath, "utf8"), readFile(keyPath, "utf8")]);
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
      throw new Error("the key does not belong to the certificate");
    }
    return { cert, key };
  } catch (cause) {
    const reason = cause instanceof Error ? cause.message : String(cause);
    throw new CertificateError(`Cannot load the webhook certificate ${certPath} with its key ${keyPath}: ${reason}`, {
      cause,
    });
  }
}
