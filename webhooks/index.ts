export { startWebhookServer, type WebhookLogger, type WebhookServer, type WebhookServerOptions } from "./server.ts";
