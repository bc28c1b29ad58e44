/** What shipstep tells its watchdog, as one line of JSON a message. */
export interface Order {
  /** The time, by this machine's clock, until which the lock is certainly held. */
  deadline: number
  /** A process group to end at the deadline. */
  group?: number
}
