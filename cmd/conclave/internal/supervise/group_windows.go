package supervise

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var forwarded = []os.Signal{os.Interrupt, syscall.SIGTERM}

// killedStatus is what a shell on Unix reports for SIGKILL.
const killedStatus = 128 + 9

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// Main does nothing on Windows.
func Main() {}

// There is no watchdog: Windows kills the job when this process ends.
type watchdog struct{}

func (watchdog) start() error                  { return nil }
func (watchdog) guard(*group, time.Time) error { return nil }
func (watchdog) standDown(*group)              {}
func (watchdog) stop()                         {}

// Nor is a command held back until one has heard of it.
type launch struct{ released bool }

func (l *launch) release()        { l.released = true }
func (*launch) underWay() bool    { return false }
func (*launch) failure(int) error { return nil }

// A group is a job object, and a console process group led by the command.
type group struct {
	id           uint32
	launch       launch
	job, process windows.Handle
	changed      chan struct{} // nil: each tick polls
}

// startGroup starts the command suspended, so that all it starts is in the job.
func startGroup(cmd *exec.Cmd) (_ *group, err error) {
	g := new(group)
	if g.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(g.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP}
		err = cmd.Start()
	}
	if err == nil {
		if err = g.adopt(cmd.Process.Pid); err != nil {
			err = errors.Join(err, cmd.Process.Kill())
		}
		_ = cmd.Process.Release()
	}
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *group) adopt(pid int) (err error) {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME |
		windows.PROCESS_QUERY_LIMITED_INFORMATION | windows.SYNCHRONIZE
	g.id = uint32(pid)
	if g.process, err = windows.OpenProcess(access, false, g.id); err != nil {
		return err
	}
	if err := windows.AssignProcessToJobObject(g.job, g.process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(g.process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (g *group) close() {
	_ = windows.CloseHandle(g.job)
	if g.process != 0 {
		_ = windows.CloseHandle(g.process)
	}
}

// accounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type accounting struct {
	_                     [4]int64
	_, _, activeProcesses uint32
	_                     uint32
}

// poll reports whether the command has exited, and whether the whole job has.
func (g *group) poll() (status int, exited, gone bool) {
	if event, _ := windows.WaitForSingleObject(g.process, 0); event != windows.WAIT_OBJECT_0 {
		return 0, false, false
	}
	code := uint32(killedStatus)
	_ = windows.GetExitCodeProcess(g.process, &code)
	var job accounting
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&job)), uint32(unsafe.Sizeof(job)), nil)
	if err != nil {
		g.kill()
	}
	return int(code), true, job.activeProcesses == 0
}

func (g *group) signal(os.Signal) { g.terminate() }

// terminate sends Ctrl-Break, the only request that one group can be sent.
func (g *group) terminate() { _ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, g.id) }

func (g *group) kill() { _ = windows.TerminateJobObject(g.job, killedStatus) }
