/** Every code that is not listed goes with 422. */
const statusByCode: Record<string, number> = {
  json_error: 400,
  unauthorized: 401,
  token_readonly: 401,
  forbidden: 403,
  maintenance: 403,
  resource_limit_exceeded: 403,
  not_found: 404,
  firewall_resource_not_found: 404,
  method_not_allowed: 405,
  uniqueness_error: 409,
  conflict: 409,
  deprecated_api_endpoint: 410,
  resource_unavailable: 412,
  primary_ip_version_mismatch: 412,
  source_port_already_used: 412,
  locked: 423,
  protected: 423,
  rate_limit_exceeded: 429,
  server_error: 500,
  bad_gateway: 502,
  unavailable: 503,
  timeout: 504,
};

export class ApiError extends Error {
  readonly code: string;
  readonly status: number;
  readonly details: unknown;

  constructor(code: string, message: string, extra: { details?: unknown; status?: number | undefined } = {}) {
    super(message);
    this.code = code;
    this.status = extra.status ?? statusByCode[code] ?? 422;
    this.details = extra.details ?? null;
  }
}

export function invalid(field: string, problem: string): ApiError {
  return new ApiError("invalid_input", `invalid input in field '${field}': ${problem}`, {
    details: { fields: [{ name: field, messages: [problem] }] },
  });
}

export function notUnique(field: string): ApiError {
  return new ApiError("uniqueness_error", `${field} is already used`, { details: { fields: [{ name: field }] } });
}

export function requireWithin(limitName: string, wanted: number, limit: number): void {
  if (wanted <= limit) return;
  throw new ApiError("resource_limit_exceeded", `${limitName.replaceAll("_", " ")} exceeded`, {
    details: { limits: [{ name: limitName }] },
  });
}
