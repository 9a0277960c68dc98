import { Project, type ProjectEvent, type ProjectOptions } from "./project.ts";

/** One project client per token, open for as long as someone holds it. */
export class Projects {
  readonly #options: Omit<ProjectOptions, "token">;
  readonly #byToken = new Map<string, Project>();
  readonly #tokenOf = new Map<string, string>();
  readonly #listeners: ((event: ProjectEvent, project: Project) => void)[] = [];

  constructor(options: Omit<ProjectOptions, "token">) {
    this.#options = options;
  }

  all(): Project[] {
    return [...this.#byToken.values()];
  }

  /** The project of `token`. Whatever `holder` held before is released, which is how a rotated token is dropped. */
  hold(holder: string, token: string): Project {
    if (this.#tokenOf.get(holder) !== token) this.release(holder);
    this.#tokenOf.set(holder, token);
    return this.#byToken.get(token) ?? this.#open(token);
  }

  heldBy(holder: string): Project | undefined {
    return this.#byToken.get(this.#tokenOf.get(holder) ?? "");
  }

  holdersOf(project: Project): string[] {
    return [...this.#tokenOf.keys()].filter((holder) => this.heldBy(holder) === project);
  }

  release(holder: string): void {
    const token = this.#tokenOf.get(holder);
    this.#tokenOf.delete(holder);
    if (token === undefined || this.#tokenOf.values().some((other) => other === token)) return;
    this.#byToken.get(token)?.close();
    this.#byToken.delete(token);
  }

  /** Hears the events of every project, present and future. */
  subscribe(listener: (event: ProjectEvent, project: Project) => void): void {
    this.#listeners.push(listener);
  }

  close(): void {
    for (const holder of this.#tokenOf.keys()) this.release(holder);
  }

  #open(token: string): Project {
    const project = new Project({ ...this.#options, token });
    project.subscribe((event) => {
      for (const listener of this.#listeners) listener(event, project);
    });
    this.#byToken.set(token, project);
    return project;
  }
}
