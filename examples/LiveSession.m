classdef LiveSession < handle
  % Run `mindread live` from MATLAB or Octave. Copy this file beside your experiment.
  properties
    n_trials  % how many trials the log had at the start
  end
  properties (Access = private)
    process
    requests
    replies
  end
  methods
    function self = LiveSession(varargin)
      % Start the command, and wait until it is ready.
      if usejava('jvm')
        words = javaObject('java.util.ArrayList');
        for word = varargin
          words.add(javaObject('java.lang.String', word{1}));
        end
        builder = javaObject('java.lang.ProcessBuilder', words);
        self.process = builder.start();
        self.requests = javaObject('java.io.PrintStream', self.process.getOutputStream(), true, 'UTF-8');
        bytes = javaObject('java.io.InputStreamReader', self.process.getInputStream());
        self.replies = javaObject('java.io.BufferedReader', bytes);
      else  % Octave without Java
        [self.requests, self.replies, self.process] = popen2(varargin{1}, varargin(2:end), true);
      end
      ready = self.reply();
      self.n_trials = ready.n_trials;
    end

    function answer = ask(self, command, varargin)
      % Send suggest, observe or estimate, with pairs of a field's name and value, and return the reply.
      request = jsonencode(cell2struct([{command}, varargin(2:2:end)], [{'command'}, varargin(1:2:end)], 2));
      if usejava('jvm')
        self.requests.println(request);
      else
        fprintf(self.requests, '%s\n', request);
        fflush(self.requests);
      end
      answer = self.reply();
    end

    function close(self)
      if usejava('jvm')
        self.requests.close();
        self.process.waitFor();
      else
        fclose(self.requests);
        fclose(self.replies);
        waitpid(self.process);
      end
    end
  end
  methods (Access = private)
    function answer = reply(self)
      if usejava('jvm')
        text = char(self.replies.readLine());
      else  % fgetl would wait for the start of the next line
        text = '';
        while ~any(text == newline) && ~feof(self.replies)
          text = [text, fread(self.replies, 1, '*char')];
        end
      end
      if isempty(text)
        error('mindread:live', 'mindread live has stopped. Run its command in a terminal to see why.');
      end
      answer = jsondecode(text);
      if isfield(answer, 'error')
        error('mindread:live', '%s', answer.error);
      end
    end
  end
end
