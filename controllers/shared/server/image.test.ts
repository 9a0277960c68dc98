import { expect, test } from "vitest";
import { pickImage } from "./image.ts";

const TYPE = { name: "cx23", architecture: "x86", disk: 40 };
const BY_NAME = { imageName: "talos" };
const BY_SELECTOR = { imageSelector: { matchLabels: { os: "talos" } } };
const anImage = (id, fields) => ({
  id,
  architecture: "x86",
  disk_size: 40,
  created: "2026-01-01T00:00:00Z",
  ...fields,
});

test("takes the image of the type's architecture", () => {
  expect(pickImage(BY_NAME, [anImage(2, { architecture: "arm" }), anImage(1)], TYPE).status.id).toBe(1);
});

test("takes a selector's newest match, and the higher ID of two as new", () => {
  const created = "2026-02-01T00:00:00Z";
  const images = [anImage(9), anImage(2, { created }), anImage(3, { created })];
  expect(pickImage(BY_SELECTOR, images, TYPE).status.id).toBe(3);
});

test.for([
  ["ImageAmbiguous", BY_NAME, [anImage(1), anImage(2)], 'images 2 and 1 all match spec.imageName "talos"'],
  [
    "ImageNotFound",
    { imageID: 7 },
    [anImage(7, { architecture: "arm" })],
    "x86 image, as cx23 needs, matches spec.imageID 7",
  ],
  ["ImageNotFound", BY_SELECTOR, [], 'spec.imageSelector {"os":"talos"}'],
  ["ImageNotFound", BY_SELECTOR, [anImage(1), anImage(2, { disk_size: 80 })], "Image 2 needs 80 GB"],
])("gives %s for %j", ([reason, choice, images, message]) => {
  expect(pickImage(choice, images, TYPE)).toMatchObject({ reason, message: expect.stringContaining(message) });
});
