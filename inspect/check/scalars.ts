/** What an unquoted word means to kubectl, whose YAML is neither 1.1 nor 1.2: `no` is false, `010` is 8, `1:30` and dates are text. */
export function resolvePlain(text: string): unknown {
  if (/^(|~|null|Null|NULL)$/.test(text)) return null;
  if (/^(y|Y|yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(n|N|no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text)) return Number.NaN;
  if (!/^[-+.\d]/.test(text)) return text;

  const plain = text.replaceAll("_", "");
  const digits = plain.replace(/^[-+]/, "");
  const sign = plain.startsWith("-") ? -1 : 1;
  if (/^0[0-7]+$/.test(digits)) return sign * Number.parseInt(digits, 8);
  const isNumber = /^(0x[\da-f]+|0o[0-7]+|0b[01]+|(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?)$/i.test(digits);
  return isNumber && Number.isFinite(Number(digits)) ? sign * Number(digits) : text;
}
