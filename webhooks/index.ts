export { startWebhookServer, type WebhookServer, type WebhookServerOptions } from "./server.ts";
