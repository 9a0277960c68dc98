import { Counter, Gauge, Histogram, type Logger, type Registry } from "../../runtime/index.ts";
import { startWebhookServer, type WebhookServer, type WebhookServerOptions } from "../../webhooks/index.ts";
import type { ManagerOptions } from "./flags.ts";

export function startWebhooks(options: ManagerOptions, logger: Logger, registry: Registry): Promise<WebhookServer> {
  return startWebhookServer({
    host: options.webhookHost,
    port: options.webhookPort,
    certDir: options.webhookCertDir,
    certName: options.webhookCertName,
    keyName: options.webhookKeyName,
    logger,
    ...webhookMetrics([registry]),
  });
}

/** Under the names of controller-runtime. */
function webhookMetrics(
  registers: Registry[],
): Pick<WebhookServerOptions, "observeRequest" | "observeCertificateRead"> {
  const prefix = "controller_runtime_webhook";
  const perPath = { labelNames: ["webhook"], registers };
  const requests = new Counter({
    name: `${prefix}_requests_total`,
    help: "Webhook requests.",
    labelNames: ["webhook", "code"],
    registers,
  });
  const inFlight = new Gauge({ name: `${prefix}_requests_in_flight`, help: "Requests being served.", ...perPath });
  const latency = new Histogram({ name: `${prefix}_latency_seconds`, help: "Time per request.", ...perPath });
  const reads = new Counter({ name: "certwatcher_read_certificate_total", help: "Certificate reads.", registers });
  const failures = new Counter({ name: "certwatcher_read_certificate_errors_total", help: "Failed reads.", registers });
  return {
    observeRequest(webhook) {
      const stopTimer = latency.startTimer({ webhook });
      inFlight.inc({ webhook });
      return (code) => {
        stopTimer();
        inFlight.dec({ webhook });
        requests.inc({ webhook, code });
      };
    },
    observeCertificateRead(succeeded) {
      reads.inc();
      if (!succeeded) failures.inc();
    },
  };
}
